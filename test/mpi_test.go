//go:build linux && amd64

package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// onRanks runs the ferry command under mpirun, which keeps to this machine.
func onRanks(t *testing.T, ranks, transport string, args ...string) outcome {
	env := []string{"OMP_TARGET_OFFLOAD=mandatory", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}
	loopback := strings.Fields("mpirun -n " + ranks + " --oversubscribe --mca pml ob1 --mca btl self," + transport + " --mca btl_tcp_if_include lo " +
		"--mca oob_tcp_if_include lo --mca plm_rsh_agent false")
	return execute(t, env, "", append(append(loopback, built(t, "bin/ferry")), args...)...)
}

func TestTheHaloExampleOnFourRanks(t *testing.T) {
	t.Parallel()
	needs(t, "mpicc", "mpirun")
	halo := compile(t, "../examples/halo/halo.c", strings.Fields(execute(t, nil, "", "mpicc", "--showme").stdout)[1:]...)
	mpirun := func(args ...string) outcome { return onRanks(t, "4", "tcp", args...) }
	output := mpirun("run", "--device-per-rank", halo).requireSuccess(t).stdout
	for rank := range 4 {
		assert.Contains(t, output, fmt.Sprintf("rank %d on device %[1]d: 0 cells are wrong\n", rank))
	}
	for _, tool := range [][2]string{{"profile", `(?s)\n0 +1002 .*\n3 +1002 .*Imbalance: rank \d takes.*ferry profile: 4008 directives`},
		{"check", `3 +0\n\n(.+\n)*ferry check: findings: 0`}, {"trace", `(?s)\n3 .*Trace of ferry`}} {
		dir := t.TempDir()
		result := mpirun(tool[0], "--json", dir+"/run.json", halo)
		skipIfRefused(t, result.stderr)
		result.requireSuccess(t)
		files, err := filepath.Glob(dir + "/run.?.json")
		require.NoError(t, err)
		require.Len(t, files, 4)
		assert.Regexp(t, tool[1], ferryTool(t, append([]string{"report"}, files...)...).requireSuccess(t).stdout)
	}
}

func TestRanksAreReadFromEachLauncher(t *testing.T) {
	t.Parallel()
	ferry, program, dir := built(t, "bin/ferry"), compile(t, "testdata/mistakes.c", "-O0"), t.TempDir()
	for rank, names := range [][2]string{{"PMI_RANK", "MPI_LOCALRANKID"}, {"SLURM_PROCID", "SLURM_LOCALID"}} {
		env := []string{fmt.Sprint(names[0], "=", rank), names[1] + "=6", "OMP_DEFAULT_DEVICE=0"}
		result := execute(t, env, "", ferry, "check", "--device-per-rank", "--json", dir+"/r.json", program, "stale")
		assert.Contains(t, result.stderr, "on device 2")
	}
	merged := ferryTool(t, "report", dir+"/r.0.json", dir+"/r.1.json").stdout
	assert.Equal(t, 1, strings.Count(merged, "error: stale"))
	assert.Contains(t, merged, "on ranks [0 1]")
	assert.Contains(t, ferryTool(t, "run", "--device-per-rank", program).stderr, "there is no local rank")
	assert.Contains(t, execute(t, []string{"PMI_RANK=first"}, "", ferry, "run", program).stderr, `PMI_RANK="first" is not a rank`)
}

func TestRanksExchangeBesideResultsThatWait(t *testing.T) {
	t.Parallel()
	needs(t, "mpicc", "mpirun")
	program := compile(t, "testdata/halo_pages.c", strings.Fields(execute(t, nil, "", "mpicc", "--showme").stdout)[1:]...)
	for _, transport := range []string{"vader", "tcp"} {
		onRanks(t, "2", transport, "check", program).requireSuccess(t)
		assert.Contains(t, onRanks(t, "2", transport, "check", program, "forgets").stderr, "halo_pages.c:18: error: host-read: out[0:2 * N]", transport)
	}
}
