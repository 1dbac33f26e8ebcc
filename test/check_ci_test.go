//go:build linux && amd64

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSuppressionsFromARunHoldWhenLinesMove(t *testing.T) {
	t.Parallel()
	dir, program := t.TempDir(), compile(t, "testdata/mistakes.c", "-O0")
	rules, moved := filepath.Join(dir, "known, for now.supp"), filepath.Join(dir, "mistakes.c")
	require.NoError(t, os.WriteFile(moved, []byte("\n\n\n"+readFile(t, "testdata/mistakes.c")), 0o600))
	require.NoError(t, compileTo(dir+"/moved", "clang-22", moved, offloadFlags))
	for _, name := range []string{"stale", "bad-free"} {
		ferryTool(t, "check", "--write-suppressions", rules, "--fail-on", "none", program, name).requireSuccess(t)
	}
	report := ferryTool(t, "check", "--suppressions", rules, dir+"/moved", "stale").requireSuccess(t).stderr
	assert.Regexp(t, `^Suppressed 1 finding.\n1 suppression rule matched nothing: .*now.supp:\d+`, report)
	assert.Equal(t, 1, ferryTool(t, "check", "--suppressions", rules, program, "overrun").status.ExitStatus())
}

func TestAFailedCheckHasItsOwnStatus(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/mistakes.c", "-O0")
	for arguments, want := range map[string]int{"leak": 42, "leak fixed": 0, "no-such-case": 2} {
		result := ferryTool(t, append([]string{"check", "--error-exitcode", "42", program}, strings.Fields(arguments)...)...)
		assert.Equal(t, want, result.status.ExitStatus(), arguments)
	}
	ferryTool(t, "check", "--fail-on", "stale,overrun", program, "leak").requireSuccess(t)
}

func TestARunWithoutARegionDoesNotPassSilently(t *testing.T) {
	t.Parallel()
	program, junit := compile(t, "testdata/processes.c"), filepath.Join(t.TempDir(), "check.xml")
	check := func(offload string, args ...string) outcome {
		result := execute(t, []string{"OMP_TARGET_OFFLOAD=" + offload}, "", append([]string{built(t, "bin/ferry"), "check", "--junit", junit}, args...)...)
		assert.Regexp(t, `(?i)no region reached a device.*\n.*OMP_TARGET_OFFLOAD is disabled`, result.stderr, args)
		return result
	}
	check("default", program, "no-kernel").requireSuccess(t)
	check("default", "--fail-on", "none", "true").requireSuccess(t)
	assert.Equal(t, 2, check("default", "true").status.ExitStatus())
	assert.Contains(t, readFile(t, junit), `<error message="no region`)
	for _, run := range [][]string{{"default", program, "no-kernel"}, {"disabled", program, "alone"}, {"default", "true"}} {
		assert.Equal(t, 1, check(run[0], append([]string{"--fail-on", "no-offload"}, run[1:]...)...).status.ExitStatus(), run)
		assert.Contains(t, readFile(t, junit), `failures="1"`)
	}
}

func TestRanksAreJudgedTogether(t *testing.T) {
	t.Parallel()
	dir, program := t.TempDir(), compile(t, "testdata/mistakes.c", "-O0")
	for rank, name := range []string{"stale", "overrun"} {
		execute(t, []string{fmt.Sprint("PMI_RANK=", rank)}, "", built(t, "bin/ferry"), "check", "--json", dir+"/r.json", "--sarif", dir+"/r.sarif", program, name)
	}
	assert.Contains(t, readFile(t, dir+"/r.1.sarif"), `"ruleId": "overrun"`)
	report := func(flags ...string) outcome {
		return ferryTool(t, append(append([]string{"report"}, flags...), dir+"/r.0.json", dir+"/r.1.json")...)
	}
	result := report("--ignore", "stale", "--error-exitcode", "9", "--junit", dir+"/all.xml", "--sarif", dir+"/all.sarif", "--write-suppressions", dir+"/s")
	assert.Equal(t, 9, result.status.ExitStatus())
	assert.Regexp(t, `\n0 +0\n1 +1\n`, result.stdout)
	assert.Regexp(t, `failures="1" errors="0" skipped="1"`, readFile(t, dir+"/all.xml"))
	assert.Regexp(t, `In program \(pid \d+, rank 1\)`, readFile(t, dir+"/all.sarif"))
	report("--suppressions", dir+"/s", "--fail-on", "overrun").requireSuccess(t)
	assert.Contains(t, report("--sarif").stderr, "r.0.json holds a JSON report")
}

func TestBadOptionsStopACheckBeforeItsProgram(t *testing.T) {
	t.Parallel()
	source := filepath.Join(t.TempDir(), "app.c")
	require.NoError(t, os.WriteFile(source, []byte("int main;\n"), 0o600))
	for want, flags := range map[string][]string{
		`--fail-on: "warnings" is not`:       {"--fail-on", "warnings"},
		"256 is not from 1 to 255":           {"--error-exitcode", "256"},
		"--suppressions: open absent":        {"--suppressions", "absent"},
		"app.c:1: a suppression file starts": {"--write-suppressions", source},
		"open absent/x.xml":                  {"--junit", "absent/x.xml"},
		"two options name ./out":             {"--json", "out", "--sarif", "./out"},
		"two options name " + source:         {"--suppressions", source, "--junit", source},
	} {
		result := ferryTool(t, append(append([]string{"check"}, flags...), "echo", "ran")...)
		assert.Contains(t, result.stderr, want)
		assert.Empty(t, result.stdout)
	}
	assert.Equal(t, "int main;\n", readFile(t, source))
}
