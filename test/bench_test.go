//go:build linux && amd64

package test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each workload checks its own result. Nothing here depends on speed.
func TestEveryWorkloadOfTheBenchmarkRuns(t *testing.T) {
	t.Parallel()
	quick := []string{built(t, "bin/bench"), "--benchstat", "--threads", "3", "--runs", "1", "--duration", "2ms", "--table", "50"}
	lines := execute(t, nil, "", append(quick, "-w", "all", "--bytes", "8-4KiB", "--shared", "0.5")...).requireSuccess(t).stdout
	assert.Equal(t, 34, strings.Count(lines, "side=ferry "))
	assert.Equal(t, 27, strings.Count(lines, "side=LLVM ")+strings.Count(lines, "LLVM is left out of "))
	assert.Equal(t, 2, strings.Count(lines, "side=goroutines "))
	if os.Getenv("CI") != "" || !strings.Contains(lines, "pkg-config finds neither") {
		assert.Equal(t, 2, strings.Count(lines, "side=StarPU "))
	}

	lines = execute(t, []string{"PKG_CONFIG_LIBDIR=/absent"}, "", append(quick, "-w", "churn,table-churn,graph-tree", "--compiler", "absent")...).requireSuccess(t).stdout
	assert.Contains(t, lines, "StarPU is left out")
	assert.Contains(t, lines, "the OpenMP workloads are left out")
	assert.Contains(t, lines, "workload=table-churn/threads=3/side=sharded ")
}

// A workload fails there unless the driver has counted one launch for each of its regions.
func TestTheBenchmarkRunsOnANullGPU(t *testing.T) {
	t.Parallel()
	compiler := clang(21).folder(t) + "/cc"
	simulator(t) // for CUDA's assembler
	quick := []string{built(t, "bin/bench"), "--null-gpu", "--benchstat", "--threads", "3", "--runs", "1", "--duration", "2ms", "--table", "50"}
	lines := execute(t, nil, "", append(quick, "--compiler", compiler, "-w", "all", "--bytes", "8-4KiB")...).requireSuccess(t).stdout
	assert.Contains(t, lines, "no kernel ran and no byte moved")
	assert.Equal(t, 34, strings.Count(lines, "side=ferry "))
	assert.Equal(t, 27, strings.Count(lines, "side=LLVM ")+strings.Count(lines, "LLVM is left out of "))
	assert.Contains(t, lines, "workload=present/threads=3/side=LLVM ")

	result := execute(t, nil, "", append(quick, "--offload", "-fopenmp-targets=x86_64-pc-linux-gnu")...)
	assert.Contains(t, result.stderr, "did not reach the null GPU")
	assert.NotZero(t, result.status)
}

func TestANullGPUWithoutItsCompilerIsAnError(t *testing.T) {
	t.Parallel()
	result := execute(t, nil, "", built(t, "bin/bench"), "--null-gpu", "--compiler", "absent")
	assert.Regexp(t, `"absent"(?s:.*)needs a program for sm_90.*--compiler`, result.stderr)
	assert.NotZero(t, result.status)
}
