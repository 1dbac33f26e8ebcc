package mapping

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// internal/construct runs the scripts, as they need a device.
func TestEveryRuleCitesItsSectionAndItsScripts(t *testing.T) {
	paths, err := filepath.Glob("rules_*.go")
	require.NoError(t, err)
	citation, rules := regexp.MustCompile(`OpenMP (?:5\.2|6\.0), sections? \d.*\. Scripts?: (.*)\.\n$`), 0
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Name.IsExported() && path != "rules_test.go" {
				match := citation.FindStringSubmatch(f.Doc.Text())
				require.NotNil(t, match, "the comment of %s must end like: OpenMP 5.2, section 5.8.3. Script: counts.", f.Name)
				for script := range strings.SplitSeq(match[1], ", ") {
					assert.FileExists(t, filepath.Join("testdata", script), f.Name)
				}
				rules++
			}
		}
	}
	assert.Positive(t, rules)
}

func TestWhenPresentAgreesWithTheOtherRulesForEveryType(t *testing.T) {
	const base, pointee = 0x1000, 0x1010
	e, _ := new(Table).Insert(&Spec{Range: Range{base, base + 64}, Base: base, Storage: Associated, Device: 0x9000})
	var list List
	for low := range Type(1 << 16) {
		for high := 16; high <= 64; high++ { // each higher bit in turn, and then none
			typ := low | 1<<high
			for _, size := range []uint64{0, 8} {
				need := WhenPresent(typ)
				if need == NeedsList {
					continue
				}
				list.Reset(Region, func(HostAddr) HostAddr { return pointee })
				list.Add(&Row{Base: base, Begin: pointee, Size: size, Type: typ})
				for i := range list.Links {
					require.Equal(t, LeavePointer, list.Links[i].OnAttach(e, e, false, false), "%#x", typ)
				}
				if need == NeedsNothing {
					require.Empty(t, list.Items, "%#x", typ)
					continue
				}
				require.Len(t, list.Items, 1, "%#x", typ)
				it := &list.Items[0]
				require.Equal(t, typ.Has(TargetParam), it.Type.Has(TargetParam))
				if need == NeedsValue {
					require.True(t, it.Pass() == NoPass && !it.Type.Has(Private) && it.Address(nil) == base, "%#x", typ)
					continue
				}
				require.True(t, it.Pass() != NoPass && OnEnter(it.Type, it.Range, e) == Use && Counts(it.Type) == Dynamic, "%#x", typ)
				require.False(t, CopiesIn(it.Type, false) || CopiesOut(it.Type, false), "WhenPresent misses the copy of type %#x", typ)
				require.EqualValues(t, e.Translate(base), it.Address(e))
			}
		}
	}
}
