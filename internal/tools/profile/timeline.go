package profile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A Timeline writes a Profiler's events in the Trace Event format, which Perfetto opens: a JSON array with an event on each line.
type Timeline struct {
	origin time.Time
	pid    int

	mu      probe.Mutex
	out     output
	pending []byte // events, each after a separator
	err     error
	lines   event.Lines
	tracks  map[trackKey]int
	heads   map[headKey][]byte
}

// An output takes whole events.
type output interface {
	extend(events []byte, last bool) error
}

const opening, separator, closing = "[\n", ",\n", "\n]\n"

const maxPending = 64 << 10

// A trackKey names a track's stream on a device, or the track itself for device -1.
type trackKey struct {
	track  *track
	device int
}

// A headKey stands for the events that differ only in their numbers.
type headKey struct {
	place    *place
	kind     event.Kind
	name     string
	isNowait bool
}

type metadata struct {
	Phase   string `json:"ph"`
	Name    string `json:"name"`
	Process int    `json:"pid"`
	Track   int    `json:"tid"`
	Args    struct {
		Name    string `json:"name"`
		Version int    `json:"version,omitempty"`
		Origin  int64  `json:"origin,omitempty,string"` // of the times, in nanoseconds since 1970
	} `json:"args"`
}

// processEvent names this process. The first in a file gives the later ones their origin.
func processEvent(origin time.Time) []byte {
	m := metadata{Phase: "M", Name: "process_name", Process: os.Getpid()}
	m.Args.Name, m.Args.Version, m.Args.Origin = programName(), 1, origin.UnixNano()
	return appendJSON(nil, m)
}

func appendJSON(text []byte, value any) []byte {
	encoded, _ := json.Marshal(value) // strings and numbers cannot fail
	return append(text, encoded...)
}

// NewTimeline starts the timeline of one process, which only the last Flush closes.
func NewTimeline(out io.Writer) *Timeline {
	origin := time.Now()
	t := newTimeline(&stream{out: out}, origin)
	t.pending = append([]byte(opening), processEvent(origin)...)
	return t
}

func newTimeline(out output, origin time.Time) *Timeline {
	return &Timeline{origin: origin, pid: os.Getpid(), out: out, tracks: map[trackKey]int{}, heads: map[headKey][]byte{}}
}

type stream struct {
	out      io.Writer
	isClosed bool
}

func (s *stream) extend(events []byte, last bool) (err error) {
	if last {
		events = append(events, closing...)
	}
	if !s.isClosed && len(events) > 0 {
		_, err = s.out.Write(events)
	}
	s.isClosed = s.isClosed || last
	return err
}

// add takes work whose times count from began.
func (t *Timeline) add(v *visit, w *work, size uint64, began time.Time, hasEnded bool) {
	t.mu.Lock("timeline")
	defer t.mu.Unlock()
	device := w.Site.Device
	if w.Kind == event.Directive {
		device = -1
	}
	tid := t.trackNumber(trackKey{v.track, device})
	text := strconv.AppendUint(append(t.pending, t.head(v.place, w)...), size, 10)
	if !hasEnded {
		text = append(text, `,"unfinished":true`...)
	}
	text = strconv.AppendInt(append(text, `},"tid":`...), int64(tid), 10)
	text = appendMicroseconds(append(text, `,"ts":`...), uint64(max(0, began.Sub(t.origin)+time.Duration(w.from.wall))))
	text = appendMicroseconds(append(text, `,"dur":`...), w.length().wall)
	text = append(text, '}')
	if t.pending = text; len(t.pending) > maxPending {
		t.flush(false)
	}
}

func appendMicroseconds(text []byte, nanoseconds uint64) []byte {
	text = strconv.AppendUint(text, nanoseconds/1000, 10)
	return append(text, '.', '0'+byte(nanoseconds/100%10), '0'+byte(nanoseconds/10%10), '0'+byte(nanoseconds%10))
}

// head returns an event's text up to its size. Encoding each one whole would take longer than a small region does.
func (t *Timeline) head(of *place, w *work) []byte {
	key := headKey{of, w.Kind, w.Name, w.Site.Nowait}
	if known := t.heads[key]; known != nil {
		return known
	}
	what, name, at := kinds[w.Kind], w.Name, t.lines.Of(key.place.at).Where()
	args := map[string]any{"at": at, "nowait": key.isNowait}
	switch w.Kind {
	case event.Directive:
		what = key.place.at.What
	case event.Kernel:
		name, args["symbol"] = event.KernelName(w.Name), w.Name
	case event.Load:
		name = "image"
		delete(args, "at")
	}
	head := fmt.Appendf(nil, `%s{"ph":"X","name":%s,"cat":%q,"pid":%d,"args":%s`,
		separator, appendJSON(nil, what+" "+cmp.Or(name, at)), kinds[w.Kind], t.pid, appendJSON(nil, args))
	t.heads[key] = append(head[:len(head)-len("}")], `,"bytes":`...)
	return t.heads[key]
}

func (t *Timeline) trackNumber(key trackKey) int {
	if t.tracks[key] == 0 {
		m := metadata{Phase: "M", Name: "thread_name", Process: t.pid, Track: len(t.tracks) + 1}
		if m.Args.Name = key.track.name; key.device >= 0 {
			m.Args.Name += fmt.Sprint(", stream on device ", key.device)
		}
		t.tracks[key], t.pending = m.Track, appendJSON(append(t.pending, separator...), m)
	}
	return t.tracks[key]
}

// Flush writes out what has been seen, and returns the first failure so far.
func (t *Timeline) Flush(last bool) error {
	t.mu.Lock("timeline")
	defer t.mu.Unlock()
	t.flush(last)
	return t.err
}

func (t *Timeline) flush(last bool) {
	if t.err == nil {
		t.err = t.out.extend(t.pending, last)
	}
	t.pending = t.pending[:0]
}
