package profile

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A Timeline is an event.Observer that writes the Trace Event format, which Perfetto opens. It
// keeps nothing, and the format allows the closing bracket to be missing after a crash.
type Timeline struct {
	began time.Time

	mu     probe.Mutex
	out    *bufio.Writer
	lines  event.Lines
	tracks map[[2]int]int
	closed bool
}

type traceEvent struct {
	Phase    string         `json:"ph"`
	Name     string         `json:"name"`
	Process  int            `json:"pid"`
	Track    int            `json:"tid"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur"`
	Args     map[string]any `json:"args"`
}

// NewTimeline starts a timeline.
func NewTimeline(out io.Writer) *Timeline {
	t := &Timeline{began: time.Now(), out: bufio.NewWriterSize(out, 1<<16), tracks: map[[2]int]int{}}
	t.write("[", &traceEvent{Phase: "M", Name: "process_name", Args: map[string]any{"name": "ferry", "version": 1}})
	return t
}

// write leaves a failure to Flush, which the buffer keeps it for.
func (t *Timeline) write(separator string, e *traceEvent) {
	e.Process = 1
	text, _ := json.Marshal(e)
	_, _ = fmt.Fprintf(t.out, "%s\n%s", separator, text)
}

// Observe implements event.Observer.
func (t *Timeline) Observe(e *event.Event) (ended func()) {
	name, device := kinds[e.Kind], e.Site.Device
	switch {
	case name == "":
		return nil
	case e.Kind == event.Directive:
		name, device = e.Site.Place().What, -1
	case e.Kind == event.Free:
		name = "free"
	}
	began := time.Since(t.began)
	return func() {
		took := time.Since(t.began) - began
		t.mu.Lock("timeline")
		defer t.mu.Unlock()
		if !t.closed {
			at := t.lines.Of(e.Site.Place()).Where()
			t.write(",", &traceEvent{
				Phase: "X", Name: name + " " + cmp.Or(e.Name, at), Track: t.track(e.Site.Thread, device),
				Start: float64(began) / 1e3, Duration: float64(took) / 1e3, Args: map[string]any{"at": at, "bytes": e.Size, "nowait": e.Site.Nowait},
			})
		}
	}
}

// track returns the track of a thread's stream on a device, or of the thread itself for device -1.
func (t *Timeline) track(thread, device int) int {
	key := [2]int{thread, device}
	if t.tracks[key] == 0 {
		name := fmt.Sprint("thread ", thread)
		if t.tracks[key] = len(t.tracks) + 1; device >= 0 {
			name += fmt.Sprint(", stream on device ", device)
		}
		t.write(",", &traceEvent{Phase: "M", Name: "thread_name", Track: t.tracks[key], Args: map[string]any{"name": name}})
	}
	return t.tracks[key]
}

// Flush writes out what has been seen. After the last one, nothing more is taken.
func (t *Timeline) Flush(last bool) error {
	t.mu.Lock("timeline")
	defer t.mu.Unlock()
	if last && !t.closed {
		t.closed = true
		_, _ = t.out.WriteString("\n]\n")
	}
	return t.out.Flush()
}
