package omp

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/check"
	"github.com/ferry/ferry/internal/tools/profile"
	"github.com/ferry/ferry/internal/tools/report/stored"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Signals is what the tools need of the process's signals.
type Signals interface {
	check.Watcher
	// Catch arranges a call of dying before a signal ends the process, with the address of its fault or 0.
	Catch(watches bool, dying func(fault uint64))
}

// tools holds those of ferry check, ferry profile and LIBOMPTARGET_PROFILE that are on.
type tools struct {
	checker  *check.Checker
	profiler *profile.Profiler
	timeline *profile.Timeline

	checkDir, profileDir string

	writing probe.Mutex
	ended   bool
}

// reportInterval bounds what SIGKILL or _exit can take from a report.
const reportInterval = time.Second

func (r *Runtime) startTools() {
	t := &r.tools
	if r.shim.Getenv(settings.CheckDir) != "" {
		limit, _ := strconv.ParseUint(r.shim.Getenv(settings.MemoryCap), 10, 64)
		t.checker = check.New(check.Options{MemoryCap: limit, Watcher: r.shim.Signals, Found: r.writeCheck})
		r.SetObserver(t.checker, true)
	}
	if r.shim.Getenv(settings.ProfileDir) != "" {
		t.profiler = profile.New()
		r.SetObserver(t.profiler, true)
	}
	if path := r.settings.Timeline; path != "" {
		if file, err := os.Create(path); err != nil {
			r.printf("omptarget warning: LIBOMPTARGET_PROFILE is ignored: %v\n", err)
		} else {
			t.timeline = profile.NewTimeline(file)
			r.SetObserver(t.timeline, true)
		}
	}
	if t.checker == nil && t.profiler == nil && t.timeline == nil {
		return
	}
	t.checkDir, t.profileDir = r.shim.Getenv(settings.CheckDir), r.shim.Getenv(settings.ProfileDir)
	r.shim.Signals.Catch(t.checker != nil, func(fault uint64) {
		if fault != 0 && t.checker != nil {
			t.checker.Fault(fault)
		}
		r.writeReports(true)
	})
	r.writeReports(false)
	go func() {
		for range time.Tick(reportInterval) {
			r.writeReports(false)
		}
	}()
}

func (r *Runtime) writeCheck() {
	if t := &r.tools; t.checker != nil {
		t.writing.Lock("reports")
		defer t.writing.Unlock()
		r.warn(replaceReport(t.checkDir, t.checker.Report()))
	}
}

func (r *Runtime) writeReports(last bool) {
	r.writeCheck()
	t := &r.tools
	t.writing.Lock("reports")
	defer t.writing.Unlock()
	if t.ended = t.ended || last; t.profiler != nil {
		r.warn(replaceReport(t.profileDir, t.profiler.Report(t.ended)))
	}
	if t.timeline != nil {
		r.warn(t.timeline.Flush(t.ended))
	}
}

func (r *Runtime) warn(err error) {
	if err == nil {
		return
	}
	if _, warned := r.warned.LoadOrStore("reports", struct{}{}); !warned {
		r.printf("omptarget warning: a report is incomplete: %v\n", err)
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
