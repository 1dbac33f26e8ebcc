package engine

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/tools/check"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/profile"
)

// ErrCheckFailed is in the error of Close if the checker has found a mistake.
var ErrCheckFailed = errors.New("the check has found a mistake")

// observers holds those of Options.Check, Profile and Timeline that are on.
type observers struct {
	all                  []event.Observer
	checker              *check.Checker
	profiler             *profile.Profiler
	timeline             *profile.Timeline
	checkOut, profileOut io.Writer
	tracks               atomic.Int32
}

func (o *observers) start(options *Options) {
	if o.checkOut = options.Check; o.checkOut != nil {
		o.checker = check.New(check.Options{})
		o.all = append(o.all, o.checker)
	}
	if options.Timeline != nil {
		o.timeline = profile.NewTimeline(options.Timeline)
	}
	if o.profileOut = options.Profile; o.profileOut != nil || o.timeline != nil {
		o.profiler = profile.New(profile.Options{Began: time.Now(), FindsWaste: o.profileOut != nil, IsExact: true, Timeline: o.timeline})
		o.all = append(o.all, o.profiler)
	}
}

func (o *observers) finish(devices []*Device) error {
	var errs []error
	if o.checker != nil {
		for _, d := range devices {
			(&event.Site{Observers: o.all, Device: d.core.Number}).Note(&event.Event{Kind: event.DeviceStop})
		}
		report := o.checker.Report()
		if errs = append(errs, report.WriteText(o.checkOut)); report.Mistakes() > 0 {
			errs = append(errs, fmt.Errorf("ferry: %w", ErrCheckFailed))
		}
	}
	if o.profileOut != nil {
		errs = append(errs, o.profiler.Report(true).WriteText(o.profileOut))
	}
	if o.timeline != nil {
		errs = append(errs, o.timeline.Flush(true))
	}
	return errors.Join(errs...)
}

// checkedBy returns a kernel whose fault on one of the checker's guard pages is a finding and a panic, and does not end the process.
func (k *Kernel) checkedBy(checker *check.Checker) *Kernel {
	return Func(k.name, func(team *Team) error {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if value := recover(); value != nil {
				if fault, ok := value.(interface{ Addr() uintptr }); ok {
					checker.Fault(uint64(fault.Addr()), &event.GoCaller().Stack)
				}
				panic(value)
			}
		}()
		return k.run(team)
	})
}

// locate returns the calls that gave an operation to a Device or a Stream, if there is an observer.
func (o *observers) locate() *event.GoCall {
	if o.all == nil {
		return nil
	}
	return event.GoCaller()
}

// observe makes a call report to the observers, if there are any. Goroutines have no names, so each call's buffers are a track.
func (c *call) observe(at *event.GoCall) {
	if o := &c.device.runtime.observers; at != nil {
		if c.track == 0 {
			c.track = int(o.tracks.Add(1))
		}
		c.Site = &event.Site{Observers: o.all, Location: at.Location, Stack: &at.Stack, Thread: c.track, Device: c.device.core.Number}
	}
}
