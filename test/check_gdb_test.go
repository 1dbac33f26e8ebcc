//go:build linux && amd64

package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGdbStopsAtEachFindingInTheProgramsFrames(t *testing.T) {
	t.Parallel()
	needs(t, "gdb")
	result := ferryTool(t, "check", "--gdb=gdb -nx -batch -ex 'info args' -ex bt -ex next -ex continue", compile(t, "testdata/stops.c", "-O0"))
	stops := strings.Split(result.stdout, "detached]")
	require.Len(t, stops, 4, result)
	assert.Regexp(t, `(?s)\nstep = 77\n.* in update_absent .*stops.c:8\n#.* in main .*stops.c:31\n`, stops[0])
	assert.Regexp(t, `(?s)\nunused = 0x0\n.* in update_in_thread .*stops.c:13\n`, stops[1])
	assert.Regexp(t, `(?s)stops.c:20\n.* in fault_in_thread .*stops.c:19\n`, stops[2])
	assert.Contains(t, result.stderr, "cannot be stepped")
	assert.Contains(t, result.stderr, "findings: 3,")
}

func TestGdbPassesOverSilencedFindingsAndMayKill(t *testing.T) {
	t.Parallel()
	needs(t, "gdb")
	program := compile(t, "testdata/stops.c", "-O0")
	result := execute(t, nil, "kill\n", built(t, "bin/ferry"), "check", "--gdb", "--ignore", "stops.c:8", program)
	assert.Equal(t, 1, strings.Count(result.stderr, "gdb stops here"), result)
	assert.Regexp(t, `in update_in_thread`, result.stdout)
	assert.Regexp(t, `(?s)findings: 1,.*SIGKILL`, result.stderr)
	assert.Contains(t, ferryTool(t, "check", "--gdb=no-such-gdb", program).stderr, `--gdb: cannot run "no-such-gdb"`)
}
