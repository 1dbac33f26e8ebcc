//go:build linux && amd64

package main

// #include "debugger.h"
import "C"

import "github.com/ferry/ferry/internal/tools/watch"

// signals is the recorder.Signals of this process.
type signals struct{ watch.Watcher }

func (signals) AwaitDebugger(socket int) { C.ferry_await_debugger(C.int(socket)) }
