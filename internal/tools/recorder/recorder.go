// Package recorder runs the observers of ferry check, ferry profile and LIBOMPTARGET_PROFILE
// inside a compiled program, and keeps their reports on disk however that program ends.
package recorder

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/launcher/mpi"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/check"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/tools/profile"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Signals is what the tools need of the process's signals.
type Signals interface {
	check.Watcher
	Debuggee
	// Catch arranges a call of sighted for each sighting, such as that of a signal which is about to end the process.
	Catch(sighted func(*check.Sighting))
}

// A Process is the one that is observed.
type Process struct {
	Getenv   func(name string) string
	Timeline string // the path of one, or ""
	Signals  Signals
	// Go starts a goroutine that may touch the program's memory.
	Go   func(run func())
	Warn func(error)
}

// A Recorder holds the observers that are on.
type Recorder struct {
	Observers []event.Observer

	checker  *check.Checker
	profiler *profile.Profiler
	timeline *profile.Timeline

	journal       *journal
	profileFolder folder

	warn    func(error)
	warned  sync.Once
	writing probe.Mutex
	ended   bool
}

// reportInterval bounds what SIGKILL or _exit can take from a report.
const reportInterval = time.Second

// Start returns a recorder of what the process's environment asks for, which may be nothing.
func Start(process Process) *Recorder {
	r := &Recorder{warn: process.Warn}
	if dir := process.Getenv(settings.CheckDir); dir != "" {
		r.startCheck(process, openFolder(dir))
	}
	r.startProfile(process)
	if r.Observers == nil {
		return r
	}
	process.Signals.Catch(func(s *check.Sighting) {
		if r.checker != nil {
			r.checker.Sighted(s)
		}
		if s.IsFatal {
			r.writeAll(true)
		}
	})
	r.writeAll(false)
	process.Go(func() {
		for range time.Tick(reportInterval) {
			if r.writeProfile(false); r.checker != nil {
				r.journal.tick()
			}
		}
	})
	return r
}

func (r *Recorder) startCheck(process Process, folder folder) {
	rank, _ := mpi.Rank(process.Getenv) // it only names the process
	r.journal = &journal{folder: folder, process: findings.Process{Program: filepath.Base(os.Args[0]), PID: os.Getpid(), Rank: rank}, failed: r.noteFailure}
	found := r.journal.add
	if process.Getenv(settings.Debugger) != "" {
		found = func(f *findings.Finding) {
			r.journal.add(f) // first, as the user may kill the process
			if err := offerStop(folder, process.Signals, findings.Stop{Finding: *f, Process: r.journal.process}); err != nil {
				r.warn(fmt.Errorf("cannot stop for gdb: %w", err))
			}
		}
	}
	limit, _ := strconv.ParseUint(process.Getenv(settings.MemoryCap), 10, 64)
	r.checker = check.New(check.Options{MemoryCap: limit, Thorough: process.Getenv(settings.Thorough) != "", Watcher: process.Signals, Found: found})
	r.journal.report = r.checker.Report
	r.Observers = append(r.Observers, r.journal, r.checker)
}

// Wrap returns the driver to use in place of the given one.
func (r *Recorder) Wrap(driver devices.Driver) devices.Driver {
	if r.checker == nil {
		return driver
	}
	return r.checker.Strict(driver, 0) // it has no number yet, and each of its blocks will have an event
}

// Write brings the reports on disk up to date, once the program's device code is unloaded. After the last time they count as complete.
func (r *Recorder) Write(last bool) {
	if r.checker != nil {
		r.journal.isMidway.Store(false)
	}
	r.writeAll(last)
}

func (r *Recorder) writeAll(last bool) {
	if r.checker != nil {
		r.journal.rewrite()
	}
	r.writeProfile(last)
}

func (r *Recorder) writeProfile(last bool) {
	r.writing.Lock("reports")
	defer r.writing.Unlock()
	if last && r.profiler != nil {
		r.profiler.CutShort()
	}
	if r.ended = r.ended || last; r.profileFolder.path != "" {
		r.noteFailure(r.profileFolder.replace(r.profiler.Report(r.ended)))
	}
	if r.timeline != nil {
		r.noteFailure(r.timeline.Flush(r.ended))
	}
}

func (r *Recorder) noteFailure(err error) {
	if err != nil {
		r.warned.Do(func() { r.warn(fmt.Errorf("a report is incomplete: %w", err)) })
	}
}
