// Package recorder runs the observers of ferry check, ferry profile and LIBOMPTARGET_PROFILE
// inside a compiled program, and keeps their reports on disk however that program ends.
package recorder

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/descriptor"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/check"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/profile"
	"github.com/ferry/ferry/internal/tools/report/stored"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Signals is what the tools need of the process's signals.
type Signals interface {
	check.Watcher
	// Catch arranges a call of dying before a signal ends the process, with the address of its fault, Aborted, or 0.
	Catch(watches bool, dying func(fault uint64))
}

// Aborted stands for the fault of a process that has called abort.
const Aborted = math.MaxUint64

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

	checkDir, profileDir string

	warn    func(error)
	warned  sync.Once
	writing probe.Mutex
	ended   bool
}

// reportInterval bounds what SIGKILL or _exit can take from a report.
const reportInterval = time.Second

// Start returns a recorder of what the process's environment asks for, which may be nothing.
func Start(process Process) *Recorder {
	r := &Recorder{warn: process.Warn, checkDir: process.Getenv(settings.CheckDir), profileDir: process.Getenv(settings.ProfileDir)}
	if r.checkDir != "" {
		limit, _ := strconv.ParseUint(process.Getenv(settings.MemoryCap), 10, 64)
		r.checker = check.New(check.Options{MemoryCap: limit, Watcher: process.Signals, Found: r.writeCheck})
		r.Observers = append(r.Observers, r.checker)
	}
	if r.profileDir != "" {
		r.profiler = profile.New()
		r.Observers = append(r.Observers, r.profiler)
	}
	if process.Timeline != "" {
		if file, err := descriptor.CreateLog(process.Timeline); err != nil {
			r.warn(fmt.Errorf("LIBOMPTARGET_PROFILE is ignored: %w", err))
		} else {
			r.timeline = profile.NewTimeline(file)
			r.Observers = append(r.Observers, r.timeline)
		}
	}
	if r.Observers == nil {
		return r
	}
	process.Signals.Catch(r.checker != nil, func(fault uint64) {
		if fault == Aborted && r.checker != nil {
			r.checker.Abort()
		} else if fault != 0 && r.checker != nil {
			r.checker.Fault(fault)
		}
		r.Write(true)
	})
	r.Write(false)
	process.Go(func() {
		for range time.Tick(reportInterval) {
			r.Write(false)
		}
	})
	return r
}

// Wrap returns the driver to use in place of the given one.
func (r *Recorder) Wrap(driver devices.Driver) devices.Driver {
	if r.checker == nil {
		return driver
	}
	return r.checker.Strict(driver)
}

func (r *Recorder) writeCheck() {
	if r.checker != nil {
		r.writing.Lock("reports")
		defer r.writing.Unlock()
		r.noteFailure(replaceReport(r.checkDir, r.checker.Report()))
	}
}

// Write brings the reports on disk up to date. After the last time they count as complete.
func (r *Recorder) Write(last bool) {
	r.writeCheck()
	r.writing.Lock("reports")
	defer r.writing.Unlock()
	if r.ended = r.ended || last; r.profiler != nil {
		r.noteFailure(replaceReport(r.profileDir, r.profiler.Report(r.ended)))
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

var processName = fmt.Sprint(os.Getpid(), "-", time.Now().UnixNano())

// replaceReport leaves a whole file, whenever the process ends.
func replaceReport(dir string, report any) error {
	path := filepath.Join(dir, processName)
	if err := stored.Write(path, report); err != nil {
		return err
	}
	return os.Rename(path, path+".json")
}
