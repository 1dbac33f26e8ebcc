package recorder

import (
	"sync/atomic"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A journal keeps the checker's report in the file that findings.ReadJournal reads. Each finding is there before its thread
// goes on. The whole report is written again only when it has grown by half, so the cost is linear in the findings.
type journal struct {
	folder  folder
	process findings.Process
	report  func() *findings.Report
	failed  func(error)

	// isMidway is true from the end of a kernel until the device code is unloaded, when the checker has its last look.
	isMidway atomic.Bool

	mu                probe.Mutex
	written, appended int // findings in the file's report, and after it
	ticks             int // since the report was written
}

const (
	// Up to this many findings, each brings the counts and the coverage up to date too.
	fewFindings = 16
	// A report waits one more tick for each so many findings, which take about 20 ms to write.
	findingsPerTick = 2000
)

const endedMidway = "A process ended without unloading its device code: what it left mapped was not looked for, and its counts may be short."

// Observe records the first kernel at once, or a prompt _exit would look like a run without one.
// Precondition: the journal comes before the checker among the observers, so that it hears of an end later.
func (j *journal) Observe(e *event.Event) (ended func()) {
	if e.Kind != event.Kernel || j.isMidway.Load() {
		return nil
	}
	return func() {
		if !j.isMidway.Swap(true) {
			j.rewrite()
		}
	}
}

func (j *journal) add(f *findings.Finding) {
	j.mu.Lock("reports")
	defer j.mu.Unlock()
	if j.appended++; j.written < fewFindings || j.appended > j.written/2 {
		j.rewriteLocked()
	} else {
		j.failed(j.folder.extend(f))
	}
}

func (j *journal) tick() {
	j.mu.Lock("reports")
	defer j.mu.Unlock()
	if j.ticks++; j.ticks > j.written/findingsPerTick {
		j.rewriteLocked()
	}
}

func (j *journal) rewrite() {
	j.mu.Lock("reports")
	defer j.mu.Unlock()
	j.rewriteLocked()
}

func (j *journal) rewriteLocked() {
	r := j.report()
	if r.Processes = []findings.Process{j.process}; j.isMidway.Load() {
		r.Unchecked = append(r.Unchecked, endedMidway)
	}
	j.written, j.appended, j.ticks = len(r.Findings), 0, 0
	for _, f := range r.Findings {
		j.written += len(f.Consequences)
	}
	j.failed(j.folder.replace(r))
}
