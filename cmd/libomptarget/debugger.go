//go:build linux && amd64

package main

// #include "debugger.h"
import "C"

func (signals) ThreadAtFault() int { return int(C.ferry_thread_at_fault()) }

func (signals) AwaitDebugger(socket int) { C.ferry_await_debugger(C.int(socket)) }
