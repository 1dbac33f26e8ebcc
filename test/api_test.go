//go:build linux && amd64

package test

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/ferry/ferry/internal/platform"
	_ "github.com/ferry/ferry/internal/platform/all"
	"github.com/ferry/ferry/internal/settings"
)

var record = flag.Bool("record", false, "add the new names to api.txt")

const module = "github.com/ferry/ferry"

// libraries are what users link into their programs. Only their tests import the contract suite.
var (
	libraries      = []string{".", "./actors", "./devices", "./devices/cuda", "./devices/host", "./devices/llvm", "./mapping", "./queue", "./shadow"}
	publicPackages = append([]string{"./devices/drivertest"}, libraries...)
)

func load(t *testing.T, mode packages.LoadMode, env []string, patterns ...string) []*packages.Package {
	config := &packages.Config{Dir: "..", Mode: mode | packages.NeedName | packages.NeedImports, Env: append(os.Environ(), env...)}
	loaded, err := packages.Load(config, patterns...)
	require.NoError(t, err)
	require.Zero(t, packages.PrintErrors(loaded))
	return loaded
}

func shortName(path string) string {
	if path == module {
		return "ferry"
	}
	return strings.TrimPrefix(path, module+"/")
}

// unnamed drops the names of parameters, which may change.
func unnamed(typ types.Type) string {
	text := types.TypeString(typ, (*types.Package).Name)
	if _, isFunction := typ.(*types.Signature); isFunction {
		text = regexp.MustCompile(`([(,] ?)\w+ ([^ ])`).ReplaceAllString(text, "$1$2")
	}
	return text
}

func describe(object types.Object) (lines []string) {
	name := shortName(object.Pkg().Path()) + "." + object.Name()
	if constant, ok := object.(*types.Const); ok {
		return []string{fmt.Sprintf("const %s %s = %s", name, unnamed(object.Type()), constant.Val())}
	} else if _, isType := object.(*types.TypeName); !isType {
		return []string{name + " " + unnamed(object.Type())}
	}
	switch underlying := object.Type().Underlying().(type) {
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", name, field.Name(), unnamed(field.Type())))
			}
		}
	case *types.Interface: // one line, since a new method breaks those who implement it
		for method := range underlying.Methods() {
			name += " " + method.Name() + strings.TrimPrefix(unnamed(method.Type()), "func")
		}
		return []string{"interface " + name}
	default:
		lines = append(lines, "type "+name+" "+unnamed(underlying))
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, fmt.Sprintf("method %s.%s %s", name, method.Obj().Name(), unnamed(method.Type())))
		}
	}
	return lines
}

func currentAPI(t *testing.T) (lines []string) {
	for _, p := range load(t, packages.NeedTypes, nil, publicPackages...) {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(object)...)
			}
		}
	}
	for _, symbol := range exportedFunctions(t, built(t, "lib/libomptarget.so")) {
		lines = append(lines, "symbol "+symbol)
	}
	for _, command := range []string{"bench", "ferry run", "ferry check", "ferry profile", "ferry trace", "ferry report", "ferry info", "ferry version"} {
		help := execute(t, nil, "", append(strings.Fields(built(t, "bin")+"/"+command), "--help")...).requireSuccess(t).stdout
		for _, match := range regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`).FindAllStringSubmatch(help, -1) {
			lines = append(lines, strings.TrimSpace(fmt.Sprintln("flag", command, match[2], match[1])))
		}
	}
	_, variables := settings.Read(func(string) string { return "" })
	platform.Open(&platform.Process{Settings: variables})
	for _, variable := range variables.All {
		lines = append(lines, "variable "+variable.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(lines)))
}

// Every line of api.txt is a promise to users.
func TestTheAPIOnlyGrows(t *testing.T) {
	t.Parallel()
	now, promised := currentAPI(t), strings.FieldsFunc(readFile(t, "api.txt"), func(r rune) bool { return r == '\n' })
	loneResult := regexp.MustCompile(`\) \(([^,()]*)\)$`) // has parentheses only if it is named, which may change
	without := func(lines, others []string) []string {
		known := map[string]bool{}
		for _, line := range others {
			known[loneResult.ReplaceAllString(line, ") $1")] = true
		}
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return known[loneResult.ReplaceAllString(line, ") $1")] })
	}
	require.Empty(t, without(promised, now), "these have been released, so they must stay")
	if *record {
		all := slices.Sorted(slices.Values(append(without(now, promised), promised...)))
		require.NoError(t, os.WriteFile("api.txt", []byte(strings.Join(all, "\n")+"\n"), 0o600))
	} else {
		assert.Empty(t, without(now, promised), "if these deserve to last, run: go test ./test -run API -record")
	}
}

// A package imports only those of the layers before its own.
var layers = []string{
	"devices shadow devices/internal/pool internal/raw internal/descriptor internal/guest/stack internal/guest/labels internal/guest/overlay internal/settings internal/abi/clang internal/trace/probe " +
		"internal/testing/yield internal/testing/model internal/launcher/mpi internal/launcher/child internal/workers internal/loaded internal/symbols " +
		"internal/tools/report/histogram internal/tools/report/units internal/tools/report/stored",
	"queue internal/loan internal/share devices/drivertest devices/internal/gpumem internal/abi internal/launcher/library internal/testing/explore internal/omp/nowait devices/host/internal/controls",
	"mapping internal/platform internal/engine/depend internal/testing/fakedevice internal/trace internal/omp/streams devices/host/internal/kernelrt",
	"actors internal/guest devices/host devices/cuda/internal/nvptx internal/tools/event internal/engine/deep",
	"devices/cuda devices/llvm internal/construct internal/offload internal/tools/info internal/tools/ompt internal/tools/findings internal/tools/profile",
	"internal/tools/profile/page internal/tools/check internal/engine/coherence",
	"internal/platform/all internal/tools/watch internal/tools/recorder",
	"internal/omp internal/engine",
	"ferry cmd/libomptarget cmd/ferry",
	"cmd/bench examples/gpu examples/outofcore examples/saxpy examples/scheduler test",
}

func TestImportsFollowTheLayers(t *testing.T) {
	t.Parallel()
	layer := func(path string) int {
		return slices.IndexFunc(layers, func(names string) bool { return slices.Contains(strings.Fields(names), shortName(path)) })
	}
	for _, p := range load(t, 0, nil, "./...") {
		require.GreaterOrEqual(t, layer(p.PkgPath), 0, "%s is in no layer", p.PkgPath)
		if name := shortName(p.PkgPath); !regexp.MustCompile(`internal/|^(cmd/|examples/|test$|ferry$)`).MatchString(name) {
			assert.Contains(t, publicPackages, "./"+name, "users can import it, so api.txt must list its names")
		}
		for path := range p.Imports {
			assert.Less(t, layer(path), layer(p.PkgPath), "%s imports %s", p.PkgPath, path)
		}
	}
	for p := range packages.Postorder(load(t, packages.NeedDeps, nil, append(libraries, "./cmd/libomptarget")...)) {
		assert.NotRegexp(t, `cilium/ebpf|testify|protoactor-go/remote`, p.PkgPath, "the libraries must not link this")
	}
}

func TestTheGoLibraryTypeChecksForArm(t *testing.T) {
	slow(t)
	t.Parallel()
	for _, system := range []string{"linux", "darwin"} {
		env := []string{"GOOS=" + system, "GOARCH=arm64", "CGO_ENABLED=0"}
		assert.NotEmpty(t, load(t, packages.LoadAllSyntax, env, publicPackages...))
	}
}
