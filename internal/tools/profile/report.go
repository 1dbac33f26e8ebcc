package profile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

// Header starts the file of a Report. Version 1 has no processes, stacks, kernels or shares of elapsed time.
var Header = stored.Header{Kind: "profile", Version: 2}

// A Report covers all threads of some processes. Times are in nanoseconds.
type Report struct {
	stored.Header
	Complete    bool           `json:"complete"`  // the program's last work is in it
	Peak        map[int]uint64 `json:"peakBytes"` // by device
	Rows        []Row          `json:"rows"`
	Stacks      [][]event.Line `json:"stacks,omitempty"` // each with its innermost call first
	Processes   []Process      `json:"processes"`
	Untimed     int            `json:"untimed,omitempty"`     // reports whose rows are here, but not their processes
	Forgettings int            `json:"forgettings,omitempty"` // times that there were too many ranges to remember

	rowIndex   map[rowKey]int
	stackIndex map[string]int
}

// A Process is one that has used a device.
type Process struct {
	Program string `json:"program"`
	PID     int    `json:"pid"`
	Rank    *int   `json:"rank,omitempty"`
	Began   int64  `json:"began"` // in nanoseconds since 1970
	Times
	Overlapped bool     `json:"overlapped"` // some of its directives ran at once
	Activity   Activity `json:"activity"`
}

// Times divide the elapsed time. A moment goes equally to the directives that are under way, and to the host if there is none.
type Times struct {
	Elapsed   uint64 `json:"elapsed"`
	Kernels   uint64 `json:"kernels"`
	Transfers uint64 `json:"transfers"`
	Runtime   uint64 `json:"runtime"`
	Profiler  uint64 `json:"profiler"`
}

// A Row sums one kind of work, of one directive, call path and variable.
type Row struct {
	Kind     string     `json:"kind"`
	At       event.Line `json:"at"`
	Stack    int        `json:"stack,omitempty"` // counts in Stacks from 1
	Variable string     `json:"variable,omitempty"`
	Kernel   string     `json:"kernel,omitempty"`
	Sums
}

// Sums are the figures of a Row.
type Sums struct {
	Calls   uint64 `json:"calls"`
	Time    uint64 `json:"time"`    // summed over threads
	Elapsed uint64 `json:"elapsed"` // its part of Times.Elapsed
	Bytes   uint64 `json:"bytes"`
	Sampled uint64 `json:"sampled,omitempty"` // the calls that were judged by a sample of their bytes
}

func (s *Sums) add(o Sums) {
	*s = Sums{s.Calls + o.Calls, s.Time + o.Time, s.Elapsed + o.Elapsed, s.Bytes + o.Bytes, s.Sampled + o.Sampled}
}

// The kinds of work. A directive's time includes that of the others.
const (
	directive = "directive"
	kernel    = "kernel"
	upload    = "upload"
	download  = "download"
	allocate  = "allocate"
	free      = "free"
	onDevice  = "device copy"
	load      = "load"
)

// The kinds of waste. The same work is also in a row of its own kind.
const (
	duplicate  = "duplicate upload"
	roundTrip  = "round trip"
	unused     = "unused upload"
	reallocate = "repeated allocation"
)

// Merge adds another report, in a time that depends only on that one. A peak is that of one process.
func (r *Report) Merge(other *Report) {
	if r.Peak == nil {
		r.Header, r.Peak, r.Complete = Header, map[int]uint64{}, true
	}
	for device, bytes := range other.Peak {
		r.Peak[device] = max(r.Peak[device], bytes)
	}
	r.Complete, r.Forgettings = r.Complete && other.Complete, r.Forgettings+other.Forgettings
	if r.Untimed += other.Untimed; other.Version == 1 {
		r.Untimed++
	}
	for _, process := range other.Processes {
		process.Rank = cmp.Or(process.Rank, other.Rank)
		r.Processes = append(r.Processes, process)
	}
	numbers := map[int]int{}
	for i, stack := range other.Stacks {
		numbers[i+1] = r.addStack(stack)
	}
	for _, row := range other.Rows {
		row.Stack = numbers[row.Stack]
		r.addRow(row)
	}
}

// addStack returns the number that rows give for a stack.
func (r *Report) addStack(stack []event.Line) int {
	if len(stack) == 0 {
		return 0
	} else if r.stackIndex == nil {
		r.stackIndex = map[string]int{}
	}
	key := fmt.Sprint(stack)
	if r.stackIndex[key] == 0 {
		r.Stacks = append(r.Stacks, stack)
		r.stackIndex[key] = len(r.Stacks)
	}
	return r.stackIndex[key]
}

// A rowKey is a row without its sums.
type rowKey Row

func (r Row) key() rowKey {
	r.Sums = Sums{}
	return rowKey(r)
}

// addRow folds the rows that differ only in their sums.
func (r *Report) addRow(row Row) {
	if r.rowIndex == nil {
		r.rowIndex = map[rowKey]int{}
		for i := range r.Rows {
			r.rowIndex[r.Rows[i].key()] = i
		}
	}
	if i, known := r.rowIndex[row.key()]; known {
		r.Rows[i].add(row.Sums)
	} else {
		r.rowIndex[row.key()], r.Rows = len(r.Rows), append(r.Rows, row)
	}
}

// Sort puts the longest rows first, and the processes in the order of their ranks.
func (r *Report) Sort() {
	if r.rowIndex = nil; r.Rows == nil {
		r.Rows = []Row{}
	}
	slices.SortStableFunc(r.Rows, func(a, b Row) int { return cmp.Compare(b.Time, a.Time) })
	slices.SortStableFunc(r.Processes, func(a, b Process) int {
		return cmp.Or(cmp.Compare(*cmp.Or(a.Rank, new(0)), *cmp.Or(b.Rank, new(0))), cmp.Compare(a.Began, b.Began))
	})
}

// BeganAfter corrects the processes' starts, which Linux rounds down.
func (r *Report) BeganAfter(launch time.Time) {
	for i := range r.Processes {
		p := &r.Processes[i]
		if early := launch.UnixNano() - p.Began; early > 0 && uint64(early) < p.host() {
			p.Began, p.Elapsed = p.Began+early, p.Elapsed-uint64(early)
		}
	}
}

func (t Times) host() uint64 {
	return t.Elapsed - min(t.Elapsed, t.Kernels+t.Transfers+t.Runtime+t.Profiler)
}

// Totals returns the sums of the directives, the kernels and the transfers.
func (r *Report) Totals() (directives, kernels, transfers Sums) {
	for _, row := range r.Rows {
		switch row.Kind {
		case directive:
			directives.add(row.Sums)
		case kernel:
			kernels.add(row.Sums)
		case upload, download, onDevice:
			transfers.add(row.Sums)
		}
	}
	return directives, kernels, transfers
}
