package profile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/event"
)

type traced struct {
	Ph, Name string
	Tid      int
	Args     map[string]any
}

func parse(t *testing.T, text string) (events []traced) {
	require.NoError(t, json.Unmarshal([]byte(text), &events), text)
	return events
}

func TestOverlappingDirectivesOfAThreadGetTracksOfTheirOwn(t *testing.T) {
	var text strings.Builder
	timeline := NewTimeline(&text)
	r := newRun(Options{Timeline: timeline})
	first, second := r.begin(0), r.begin(0)
	r.Stop(first, nil)
	r.Stop(r.begin(0), nil)
	second.Begin(&event.Event{Kind: event.Upload, Name: "\"\n\xff"})
	r.CutShort()
	require.NoError(t, timeline.Flush(true))
	var seen [][3]any
	for _, e := range parse(t, text.String()) {
		if e.Ph == "X" {
			seen = append(seen, [3]any{e.Name, e.Tid, e.Args["unfinished"]})
		}
	}
	assert.Equal(t, [][3]any{{"target a.c:1", 1, nil}, {"target a.c:1", 1, nil}, {"upload \"\n\ufffd", 2, true}, {"target a.c:1", 3, true}}, seen)
}

func TestTheNextWriterMendsAFileThatWasCutOff(t *testing.T) {
	path := filepath.Join(t.TempDir(), "timeline.json")
	addDirective := func() string {
		timeline, err := JoinTimeline(path, "")
		require.NoError(t, err)
		r := newRun(Options{Timeline: timeline})
		r.Stop(r.begin(0), nil)
		require.NoError(t, timeline.Flush(false))
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	text := addDirective()
	require.Len(t, parse(t, text), 3)
	require.NoError(t, os.Truncate(path, int64(len(text)-20)))
	assert.Len(t, parse(t, addDirective()), 5)
}
