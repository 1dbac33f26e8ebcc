//go:build linux && amd64

package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func ferryTool(t *testing.T, args ...string) outcome {
	return execute(t, []string{"OMP_TARGET_OFFLOAD=mandatory"}, "", append([]string{built(t, "bin/ferry")}, args...)...)
}

func TestCheckNamesEachMistakeAndPassesItsRepair(t *testing.T) {
	t.Parallel()
	for _, optimization := range []string{"-O0", "-O2"} {
		program := compile(t, "testdata/mistakes.c", optimization)
		for name, want := range map[string]string{
			"stale": "21: error: stale: field", "lost-write": "45: error: lost-write: field", "leak": "52: error: leak: field",
			"reused-address": "65: error: host-freed: old", "uninitialized": "75: error: uninitialized: field",
			"unmapped-pointer": "85: error: unmapped-pointer: field", "overrun": "94: error: overrun: field",
			"absent-update": "103: error: absent-update: field", "bad-free": "112: error: bad-free", "wrong-device": "119: error: wrong-device",
		} {
			result := ferryTool(t, "check", program, name)
			assert.Equal(t, 1, result.status.ExitStatus(), name)
			assert.Contains(t, result.stderr, "mistakes.c:"+want)
			assert.Regexp(t, `(?m)\A(Checked .*\n(.+\n)*)?ferry check: findings: 0, notes: 0\n\z`, ferryTool(t, "check", program, name, "fixed").requireSuccess(t).stderr, name)
		}
	}
}

func TestCheckFindsFaultsAndSurvivesThem(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/subtle.c")
	for name, want := range map[string]string{
		"underrun": "34: error: underrun", "read-past": "37: error: overrun", "use-after-free": "40: error: use-after-free",
		"copy-after-free": "43: error: use-after-free", "abort": "45: error: absent-update",
	} {
		assert.Contains(t, ferryTool(t, "check", program, name).stderr, "subtle.c:"+want)
	}
	ferryTool(t, "check", "--fail-on", "none", program, "use-after-free").requireSuccess(t) // as it does on a GPU
}

func TestCheckRaisesNoFalseAlarm(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{
		{compile(t, "testdata/subtle.c", "-O0"), "legal"}, {compile(t, "testdata/subtle.c", "-O2"), "legal"},
		{compile(t, "../examples/walkers/walkers.c", "-DSTEPS=100")},
		{compile(t, "programs/threads/nowait_large_transfers.c")}, {compile(t, "programs/device/fortran_derived_types.f90", "-L"+built(t, "lib"))},
	} {
		assert.Contains(t, ferryTool(t, append([]string{"check"}, command...)...).requireSuccess(t).stderr, "findings: 0")
	}
}

func TestCheckOptions(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/mistakes.c", "-O0")
	for _, rule := range []string{"leak", " LEAK", "mistakes.c:52,./testdata/mistakes.c:53"} {
		ferryTool(t, "check", "--ignore", rule, program, "leak").requireSuccess(t)
	}
	assert.NotZero(t, ferryTool(t, "check", "--ignore", "takes.c:52,mistakes.c:53", program, "leak").status)
	assert.Contains(t, ferryTool(t, "check", "--ignore", "leek", program).stderr, `"leek" is neither`)
	assert.Contains(t, ferryTool(t, "check", "--memory", "4kb", program, "stale").stderr, "the cap is 4000")
	assert.Contains(t, ferryTool(t, "check", "--json", "/no/such/folder", program).stderr, "no such file")
	assert.Contains(t, ferryTool(t, "check", "true").stderr, "never loaded ferry")
	assert.Contains(t, ferryTool(t, "check", compile(t, "testdata/mistakes.c", "-g0"), "bad-free").stderr, "Compile with -g")
}
