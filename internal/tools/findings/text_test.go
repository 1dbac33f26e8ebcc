package findings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/event"
)

func frame(function string, line int) event.Line {
	return event.Line{File: "/project/src/solver.c", Line: line, Function: function}
}

// sample returns a finding with every part.
func sample() *Finding {
	return &Finding{
		Kind: Stale, Variable: "u[0:n]", At: event.Line{What: "target", File: "src/solver.c", Line: 21}, Message: "it is old", Repair: "update it", Count: 1,
		Access: []event.Line{frame("sum", 22)}, Stack: []event.Line{frame("sum", 21), frame("main", 90)},
		MappedBy:     []event.Line{frame("allocate", 7), frame("main", 80)},
		History:      []Step{{event.Line{What: "enter data", File: "src/solver.c", Line: 7}, "copied to the device"}},
		Consequences: []*Finding{{Kind: Overrun, Variable: "u[0:n]", At: frame("", 30), Message: "too far", Count: 2}},
	}
}

func reportOf(list ...*Finding) *Report {
	return &Report{Header: Header, Findings: list, Coverage: &Coverage{Directives: 3, Launches: 1, Bytes: 2048}}
}

func textOf(t *testing.T, r *Report) string {
	var text strings.Builder
	require.NoError(t, r.WriteText(&text))
	return text.String()
}

func TestTheTextOfAFinding(t *testing.T) {
	r := reportOf(sample())
	r.Findings[0].Access = append(r.Findings[0].Access, frame("main", 90))
	r.Coverage.Skipped, r.Unchecked = map[string]uint64{"reads, as the budget was spent": 2}, []string{"Not checked on a GPU."}
	assert.Equal(t, `src/solver.c:21: error: stale: u[0:n]: it is old
  Statement:
    /project/src/solver.c:22 in sum
  Directive:
    /project/src/solver.c:21 in sum
    /project/src/solver.c:90 in main
  Mapped by:
    /project/src/solver.c:7 in allocate
    /project/src/solver.c:80 in main
  History:
    src/solver.c:7: enter data: copied to the device
  Consequences:
    /project/src/solver.c:30: overrun: u[0:n]: too far (2 times)
  Repair: update it.

Checked 3 directives, 1 launch and 2 KiB.
Skipped 2 times: reads, as the budget was spent.
Not checked on a GPU.
ferry check: findings: 1, notes: 0
`, textOf(t, r))
}

func TestAStackThatRepeatsIsLeftOut(t *testing.T) {
	f := sample()
	f.Stack, f.MappedBy = f.Stack[:1], f.Access
	assert.NotRegexp(t, "Directive|Mapped by", f.Text(false))
}

func TestLongListsAreCut(t *testing.T) {
	f := sample()
	for i := range 20 {
		f.Stack = append(f.Stack, frame("outer", 100+i))
		f.Consequences = append(f.Consequences, f.Consequences[0])
		f.Processes = append(f.Processes, Process{Program: "app", PID: i})
	}
	text := f.Text(true)
	assert.Regexp(t, `:102 in outer\n    ... 12 more calls\n.*:115 in outer\n`, text)
	assert.Equal(t, shownConsequences, strings.Count(text, "too far"))
	assert.Contains(t, text, "... 16 more, which")
	assert.Contains(t, text, "app (pid 3) and 16 more\n")
}

func TestARunWithoutARegionSaysSoAndNamesNoKind(t *testing.T) {
	text := textOf(t, &Report{Coverage: new(Coverage), Processes: make([]Process, 2)})
	assert.Regexp(t, `No region reached a device.*\n.*OMP_TARGET_OFFLOAD.*\nferry check: findings: 0, notes: 0\n$`, text)
	for kind := range Repairs {
		assert.NotContains(t, text, kind)
	}
	assert.Equal(t, "Checked 3 directives, 1 launch and 2 KiB, and skipped nothing.\nferry check: findings: 0, notes: 0\n", textOf(t, reportOf()))
}
