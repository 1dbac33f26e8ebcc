//go:build linux && amd64

package main

// #include "tool.h"
import "C"

import (
	"syscall"
	"unsafe"

	"github.com/ferry/ferry/internal/tools/ompt"
)

// Each export here passes a call about an OMPT tool on to package ompt.

var (
	tool *ompt.Tool

	_ [ompt.RecordSize]byte = [C.FERRY_RECORD_SIZE]byte{}
)

//export ferryStartTool
func ferryStartTool(lookup uintptr) {
	tool = ompt.New(ompt.Shim{Call: callTool, Lookup: lookup, DeviceLookup: uintptr(C.ferry_device_lookup), Tasks: currentTasks, ThreadID: syscall.Gettid})
	library.SetObserver(tool, tool != nil)
}

func callTool(function uintptr, args ...uint64) uint64 {
	return uint64(C.ferry_call_tool(C.uintptr_t(function), (*C.uint64_t)(unsafe.SliceData(args)), C.size_t(len(args))))
}

func currentTasks() ompt.Tasks {
	tasks := C.ferry_current_tasks()
	return ompt.Tasks{Encountering: uint64(tasks.encountering), Target: uint64(tasks.target), IsDeferred: bool(tasks.is_deferred)}
}

//export ferryStopTool
func ferryStopTool() { library.SetObserver(tool, false) }

//export ferrySetTrace
func ferrySetTrace(device uint64, enables bool, kind uint32) int32 {
	return int32(tool.SetTrace(device, enables, kind))
}

//export ferryStartTrace
func ferryStartTrace(device uint64, request, complete uintptr) bool {
	return tool.StartTrace(device, request, complete)
}

//export ferryPauseTrace
func ferryPauseTrace(device uint64, pauses bool) bool { return tool.PauseTrace(device, pauses) }

//export ferryFlushTrace
func ferryFlushTrace(device uint64) bool { return tool.FlushTrace(device) }

//export ferryStopTrace
func ferryStopTrace(device uint64) bool { return tool.StopTrace(device) }

//export ferryProcessors
func ferryProcessors(device uint64) int32 { return int32(tool.Processors(device)) }
