package profile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

// reportOf has an upload and its waste from one line, by way of each caller.
func reportOf(callers ...string) *Report {
	at := event.Line{What: "update", File: "a.c", Line: 1}
	r := &Report{Header: Header, Complete: true, Processes: []Process{{Times: Times{Elapsed: 1000, Transfers: 100}}}}
	for i, caller := range callers {
		r.Stacks = append(r.Stacks, []event.Line{at, {Function: caller, File: "src/b.c", Line: 2}})
		for _, kind := range []string{upload, duplicate} {
			r.Rows = append(r.Rows, Row{Kind: kind, At: at, Stack: i + 1, Variable: "a", Sums: Sums{Calls: 1, Time: 50, Elapsed: 50}})
		}
	}
	return r
}

func TestMergingMatchesRowsByTheirCallPaths(t *testing.T) {
	var sum Report
	sum.Merge(reportOf("solve", "setUp"))
	sum.Merge(reportOf("setUp", "tearDown"))
	text := textOf(t, &sum)
	assert.Regexp(t, `^ferry profile: .*2 processes, 1 µs elapsed in the longest.* 100 ns each \(10.0%\)`, text)
	assert.Regexp(t, `duplicate upload of a +100 ns +5.0% +2 .*\n +called from setUp b.c:2\n +duplicate upload of a +50 ns .*\n +called from solve`, text)
	assert.Equal(t, 6, strings.Count(text, "called from"))
	assert.Equal(t, 1, strings.Count(textOf(t, reportOf("solve")), "called from"), "a line's only path is given once")
}

func TestVersion1HasNoSharesToMerge(t *testing.T) {
	var sum Report
	sum.Merge(reportOf("solve"))
	sum.Merge(&Report{Header: stored.Header{Version: 1}, Rows: []Row{{Kind: duplicate, Sums: Sums{Calls: 1, Time: 5000}}}})
	text := textOf(t, &sum)
	assert.Regexp(t, `duplicate upload +5.05 µs`, text)
	assert.Contains(t, text, "There are no shares")
	assert.NotContains(t, text, "%")
}

func TestAMergeDoesNotRevisitEarlierRows(t *testing.T) {
	var sum Report
	for line := range 10_000 {
		sum.Merge(&Report{Rows: []Row{{At: event.Line{Line: line}}}})
	}
	one := &Report{Rows: []Row{{At: event.Line{Line: 9999}, Sums: Sums{Time: 1}}}}
	assert.Less(t, testing.AllocsPerRun(10, func() { sum.Merge(one) }), 3.0, "it has made its index again")
	assert.Zero(t, sum.Rows[0].Time, "it has sorted")
	assert.Len(t, sum.Rows, 10_000)
}
