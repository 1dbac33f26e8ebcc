package findings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/report/stored"
)

func merged(parts ...*Report) *Report {
	sum := new(Report)
	for _, part := range parts {
		sum.Merge(part)
	}
	return sum
}

func TestRanksShareAFindingAndItsConsequences(t *testing.T) {
	var parts []*Report
	for _, rank := range []int{2, 0} {
		r := reportOf(sample())
		r.Rank, r.Processes, r.Coverage.Skipped = &rank, []Process{{"app", 100 + rank, &rank}}, map[string]uint64{"reads": 1}
		parts = append(parts, r)
	}
	assert.NotContains(t, textOf(t, merged(parts[0])), "pid", "one process needs no name")
	sum := merged(parts...)
	require.Len(t, sum.Findings, 1)
	assert.Equal(t, &Coverage{6, 2, 4096, map[string]uint64{"reads": 2}}, sum.Coverage)
	text := textOf(t, sum)
	assert.Contains(t, text, "(2 times) on ranks [0 2]\n  In app (pid 102, rank 2) and app (pid 100, rank 0)\n")
	assert.Contains(t, text, "too far (4 times) on ranks [0 2]\n  Repair")
	assert.Equal(t, text, textOf(t, merged(sum)))
}

func TestFindingsDifferByEachStackAndKeepTheirOrder(t *testing.T) {
	list := []*Finding{sample(), sample(), sample(), sample()}
	list[0].Access[0].Line, list[1].Stack[1].Line, list[2].MappedBy[1].Line = 3, 2, 1
	assert.Equal(t, list, merged(reportOf(list...)).Findings)
}

func TestVersion1HasNoCoverageToJudge(t *testing.T) {
	sum := merged(&Report{Header: stored.Header{Version: 1}}, &Report{Header: Header, Coverage: new(Coverage)})
	assert.False(t, sum.RanNoRegion())
	assert.Contains(t, textOf(t, sum), uncounted)
}

func BenchmarkMerge50000(b *testing.B) {
	r := reportOf()
	for i := range 50_000 {
		f := sample()
		f.MappedBy[1].Line = i
		r.Findings = append(r.Findings, f)
	}
	for b.Loop() {
		merged(r, r)
	}
}
