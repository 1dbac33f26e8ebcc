//go:build linux && amd64

package main

// #include "watch.h"
import "C"

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/guest"
)

// signals is the recorder.Signals of this process.
type signals struct{}

func (signals) Catch(watches bool, dying func(fault uint64)) {
	C.ferry_hold_death()
	C.ferry_catch_signals(C.bool(watches))
	guest.Go(func() {
		dying(uint64(C.ferry_await_death()))
		C.ferry_let_die()
	})
}

func (signals) Works() bool { return bool(C.ferry_watch_works()) }

func (signals) Watch(pages devices.Addr, marks []byte, accesses int) (stop func() devices.Addr) {
	first := (*C.uint8_t)(&marks[0])
	watch := C.ferry_watch(C.uintptr_t(pages), first, C.size_t(len(marks)), C.long(accesses))
	return func() devices.Addr {
		if watch == nil {
			return 0
		}
		return devices.Addr(C.ferry_stop_watch(watch, first))
	}
}
