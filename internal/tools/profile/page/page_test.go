package page

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/profile"
)

func pageOf(t *testing.T, r *profile.Report) string {
	text, err := Of(r)
	require.NoError(t, err)
	return string(text)
}

func TestUsersTextStaysText(t *testing.T) {
	const text = `"><script>alert(1)</script>`
	line := event.Line{What: text, File: text, Function: text, Line: 1}
	process := profile.Process{Program: text, Activity: profile.Activity{Tracks: 2, Lanes: []profile.Lane{{Name: text}, {Name: text}}}}
	page := pageOf(t, &profile.Report{
		Processes: []profile.Process{process, process}, Stacks: [][]event.Line{{line, line}},
		Rows: []profile.Row{{Kind: text, At: line, Stack: 1, Variable: text}, {Kind: "directive", At: line, Kernel: text}},
	})
	assert.Contains(t, page, "&lt;script&gt;")
	assert.NotRegexp(t, `<script|ZgotmplZ|NaN|src=|href=|url\(`, page)
}

func TestAPageOfManyRanksIsBoundedAndSaysSo(t *testing.T) {
	noise := make([]byte, 1024)
	for i := range noise {
		noise[i] = byte(rand.N(80))
	}
	lane, r := profile.Lane{Kernels: noise, Transfers: noise, Runtime: noise, Waste: noise}, new(profile.Report)
	for rank := range 1000 {
		r.Rows = append(r.Rows, profile.Row{Kind: "upload", At: event.Line{Line: rank}})
		r.Processes = append(r.Processes, profile.Process{
			Rank: &rank, Times: profile.Times{Elapsed: 1 << 20}, Activity: profile.Activity{Step: 1 << 10, Tracks: 2, Lanes: []profile.Lane{lane, lane, lane}},
		})
	}
	page := pageOf(t, r)
	assert.Less(t, len(page), 4<<20)
	assert.Equal(t, maxLanes, strings.Count(page, "<svg"))
	for _, want := range []string{"first 64 of 1000 processes", "128 lanes of threads", "900 further rows", "rank 999"} {
		assert.Contains(t, page, want)
	}
}

func TestLanesAreStackedOnOneAxis(t *testing.T) {
	lanes := []profile.Lane{{Kernels: []byte{0, 100, 100}, Transfers: []byte{50, 0, 200, 7}}}
	timeline := timelineOf([]profile.Process{
		{Began: 1000, Times: profile.Times{Elapsed: 40}, Activity: profile.Activity{Began: 1000, Step: 10, Lanes: lanes}},
		{Began: 1060, Times: profile.Times{Elapsed: 40}, Activity: profile.Activity{Began: 1040, Step: 20, Lanes: lanes}},
	})
	first, second := timeline.Lanes[0], timeline.Lanes[1]
	assert.Equal(t, "M0 0H1V-100H3V0", first.Kernels)
	assert.Equal(t, "M0 0H0V-50H1V-100H2V-255H3V-7H4V0", first.Transfers)
	assert.Equal(t, []float64{0, 10, 0, 4, -2, 5, 1, 2}, []float64{first.Left, first.Width, first.Born, first.Life, second.Left, second.Width, second.Born, second.Life})
	assert.Equal(t, tick{80, "80 ns"}, timeline.Ticks[4])
}
