//go:build linux && amd64

package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each workload checks its own result. Nothing here depends on speed.
func TestEveryWorkloadOfTheBenchmarkRuns(t *testing.T) {
	t.Parallel()
	quick := []string{built(t, "bin/bench"), "--benchstat", "--threads", "3", "--runs", "1", "--duration", "2ms", "--table", "50"}
	lines := execute(t, nil, "", append(quick, "-w", "all", "--bytes", "8-4KiB", "--shared", "0.5")...).requireSuccess(t).stdout
	assert.Equal(t, 32, strings.Count(lines, "side=ferry "))
	assert.Equal(t, 27, strings.Count(lines, "side=LLVM ")+strings.Count(lines, "LLVM is left out of "))

	lines = execute(t, nil, "", append(quick, "-w", "churn,table-churn", "--compiler", "absent")...).requireSuccess(t).stdout
	assert.Contains(t, lines, "the OpenMP workloads are left out")
	assert.Contains(t, lines, "workload=table-churn/threads=3/side=sharded ")
}
