package findings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/event"
)

func parsed(t *testing.T, text string) *Suppressions {
	s := new(Suppressions)
	require.NoError(t, s.Parse("known.supp", text))
	return s
}

func written(t *testing.T, before string, list ...*Finding) string {
	text, err := RulesToAdd("known.supp", before, list)
	require.NoError(t, err)
	return before + text
}

func TestAWrittenRuleOutlivesMovedLinesAndNothingElse(t *testing.T) {
	text := written(t, "", sample(), sample())
	assert.Equal(t, `ferry suppressions 1

# Line 21: it is old
error: stale
  variable: u[0:n]
  file: solver.c
  function: sum
  function: main
  mapped-by: allocate
  mapped-by: main
`, text)
	s, moved := parsed(t, text), sample()
	moved.At.File, moved.At.Line, moved.Stack[1].Line = "/elsewhere/solver.c", 31, 100
	moved.Stack = append([]event.Line{frame("std::invoke", 1)}, moved.Stack...)
	assert.True(t, s.Silences(moved))
	for what, change := range map[string]func(*Finding){
		"kind":     func(f *Finding) { f.Kind = Leak },
		"variable": func(f *Finding) { f.Variable = "v[0:n]" },
		"file":     func(f *Finding) { f.At.File = "resolver.c" },
		"function": func(f *Finding) { f.Stack[0].Function = "norm" },
		"caller":   func(f *Finding) { f.MappedBy = []event.Line{f.MappedBy[0], frame("newGrid", 50), f.MappedBy[1]} },
	} {
		f := sample()
		change(f)
		assert.False(t, s.Silences(f), what)
	}
}

func TestAStatementsRuleNamesNoRoutineOfALibrary(t *testing.T) {
	f := sample()
	f.Access, f.Stack = append([]event.Line{{File: "memcpy.S", Line: 5, Function: "memcpy"}}, f.Stack...), nil
	assert.Contains(t, written(t, "", f), "solver.c\n  function: sum\n  function: main\n")
}

func TestANotesRuleDoesNotHideTheErrorThatItBecomes(t *testing.T) {
	note := sample()
	note.IsNote = true
	s := parsed(t, written(t, "", note))
	assert.True(t, s.Silences(note))
	assert.False(t, s.Silences(sample()))
}

func TestRulesWrittenByHand(t *testing.T) {
	for rule, matches := range map[string]bool{
		"error: *": true, "ERROR :\tStale # known": true, "error: stale\u00a0# pasted": true, "error: leak": false, "note: stale": false,
		"error: *\nvariable: u[*]": true, "error: *\nvariable: u": false, "error: *\nvariable: \"u[*]\" # as it is": false, "error: *\nvariable: u*x*]": false,
		"error: *\nfile: ./src/*.c": true, "error: *\nfile: s*r.c": true, "error: *\nfile: olver*": false,
		"error: *\r\nline: 21\r\n": true, "error: *\rline: 22": false,
		"error: *\nfunction: main": false, "error: *\nfunction: ...\nfunction: main": true, "error: *\nMapped_By: alloc*": true,
	} {
		assert.Equal(t, matches, parsed(t, "# ours\n"+fileHeader+"\n"+rule).Silences(sample()), rule)
	}
}

func TestAMalformedFileNamesItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"error: leak":                                       `1: a suppression file starts with the line "ferry suppressions 1"`,
		"ferry suppressions 2":                              `1: the file has version "2"`,
		fileHeader + "\nleak":                               `2: expected a line such as`,
		fileHeader + "\nerror: leek":                        `2: "leek" is neither`,
		fileHeader + "\nfile: a.c":                          `2: a rule starts with`,
		fileHeader + "\nerror: *\nvar: a":                   `3: "var" is not one of`,
		fileHeader + "\nerror: *\nvariable: # none":         `3: there is no value`,
		fileHeader + "\nerror: *\nline: 0":                  `3: "0" is not the number`,
		fileHeader + "\nerror: *\nfile: \"a.c":              `3: "\"a.c" is not one quoted value`,
		fileHeader + "\nerror: *\nvariable: a\nvariable: b": `4: the rule has a variable already`,
	} {
		assert.ErrorContains(t, new(Suppressions).Parse("known.supp", text), "known.supp:"+want)
	}
}

func TestWritingKeepsWhatTheFileHas(t *testing.T) {
	before, other := fileHeader+"\nerror: stale # until the port is done", sample()
	other.Kind = Leak
	text := written(t, before, sample(), other)
	assert.Regexp(t, `done\n\n# Line 21.*\nerror: leak\n`, text)
	assert.Equal(t, text, written(t, text, sample(), other))
	assert.True(t, parsed(t, text+written(t, "# only a comment", other)).Silences(other), "files may be joined")
}

func TestTheReportCountsWhatIsSuppressedAndNamesUnusedRules(t *testing.T) {
	r, s := reportOf(sample()), parsed(t, fileHeader+"\nerror: leak\nerror: stale")
	s.Apply(r)
	text := textOf(t, r)
	assert.True(t, strings.HasPrefix(text, "Suppressed 1 finding.\n1 suppression rule matched nothing: known.supp:2.\nChecked"), text)
	assert.NotRegexp(t, "stale|overrun|leak", text)

	sum := merged(r, reportOf(sample()))
	parsed(t, fileHeader+"\nerror: stale").Apply(sum)
	assert.Len(t, sum.Suppressed, 1)
	assert.Empty(t, sum.UnusedRules)

	r = reportOf(sample())
	parsed(t, fileHeader+"\nerror: overrun").Apply(r)
	assert.Empty(t, r.Findings[0].Consequences)
}

func TestARuleForOneVariableLeavesTheOthersOfItsGroup(t *testing.T) {
	group := func() *Finding {
		f := sample()
		f.Consequences = append(f.Consequences, &Finding{Kind: Stale, Variable: "w", At: f.At}, &Finding{Kind: Leak, Variable: "w", At: f.At})
		return f
	}
	r := reportOf(group())
	parsed(t, fileHeader+"\nerror: stale\nvariable: u*").Apply(r)
	require.Len(t, r.Findings, 1)
	assert.Equal(t, "w", r.Findings[0].Variable)
	assert.Len(t, r.Findings[0].Consequences, 1)

	written, err := RulesToAdd("known.supp", "", []*Finding{group()})
	require.NoError(t, err)
	r = reportOf(group())
	parsed(t, written).Apply(r)
	assert.Empty(t, r.Findings)
	assert.Empty(t, r.UnusedRules)
}

// Whatever a program calls things, their rule is one rule, and matches them and no longer name.
func FuzzWrittenRules(f *testing.F) {
	for _, name := range []string{"", "*p", "a[0:n*m]", " a", `"a"`, "a #b", "a\nerror: *", "\xff\x1b", "λ\u00a0", `a\b`, "..."} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		finding := sample()
		finding.Consequences = nil
		finding.Variable, finding.Message, finding.At.File, finding.Stack[0].Function = name, name, name, name
		s := parsed(t, written(t, "", finding))
		require.Len(t, s.rules, 1)
		assert.True(t, s.Silences(finding))
		finding.Variable = "x" + name
		assert.False(t, s.Silences(finding))
		_ = new(Suppressions).Parse("any", fileHeader+"\nerror: *\n"+name)
	})
}
