//go:build linux && amd64

package main

// #include "shim.h"
import "C"

import (
	"syscall"
	"unsafe"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/descriptor"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/omp"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
)

// Each export here passes one of the shim's calls on to package omp.

func caller(thread uint64, from uintptr) omp.Caller {
	return omp.Caller{Thread: thread, Frame: from, Caller: *raw.Pointer[abi.Caller](from)}
}

//export ferryStackHere
func ferryStackHere(thread uint64, from uintptr) uintptr {
	return library.StackHere(caller(thread, from))
}

//export ferryRegister
func ferryRegister(file uintptr, hasCUDALanguage bool, policy int32) int32 {
	return int32(library.Register(file, hasCUDALanguage, omp.Policy(policy)))
}

//export ferryUnregister
func ferryUnregister(file uintptr, exiting bool) { library.Unregister(file, exiting) }

//export ferryRequire
func ferryRequire(clauses uint64) int32 { return int32(library.Require(abi.Requires(clauses))) }

//export ferryDeviceCount
func ferryDeviceCount() int { return library.DeviceCount() }

//export ferryWatchesExit
func ferryWatchesExit() bool { return library.WatchesExit() }

//export ferryDo
func ferryDo(call *C.struct_ferry_call) int32 {
	return int32(library.Do((*abi.Call)(unsafe.Pointer(call))))
}

//export ferryFinish
func ferryFinish(call *C.struct_ferry_call) int32 {
	return int32(library.Finish((*abi.Call)(unsafe.Pointer(call))))
}

//export ferryPause
func ferryPause(device int64) int32 { return int32(library.Pause(device)) }

//export ferryAlloc
func ferryAlloc(thread uint64, from uintptr, kind int32, size uint64, device int64, block *uint64) int32 {
	address, status := library.Alloc(caller(thread, from), offload.Memory(kind), size, device)
	*block = uint64(address)
	return int32(status)
}

//export ferryFree
func ferryFree(thread uint64, from uintptr, block uint64, device int64) int32 {
	return int32(library.Free(caller(thread, from), devices.Addr(block), device))
}

//export ferryPin
func ferryPin(address uintptr, size uint64, device int64) int32 {
	return int32(library.Pin(address, size, device))
}

//export ferryUnpin
func ferryUnpin(address uintptr, device int64) int32 { return int32(library.Unpin(address, device)) }

//export ferryMemcpy
func ferryMemcpy(thread uint64, from uintptr, dst uint64, dstDevice int64, src uint64, srcDevice int64, size uint64) int32 {
	return int32(library.Memcpy(caller(thread, from), omp.Place{Address: dst, Device: dstDevice}, omp.Place{Address: src, Device: srcDevice}, size))
}

//export ferryMemcpyRect
func ferryMemcpyRect(thread uint64, from uintptr, rect *C.struct_ferry_rect) int32 {
	return int32(library.MemcpyRect(caller(thread, from), (*abi.Rect)(unsafe.Pointer(rect))))
}

//export ferryCheckRect
func ferryCheckRect(rect *C.struct_ferry_rect) int32 {
	return int32(library.CheckRect((*abi.Rect)(unsafe.Pointer(rect))))
}

//export ferryMemset
func ferryMemset(thread uint64, from uintptr, block uint64, value byte, size uint64, device int64) int32 {
	return int32(library.Memset(caller(thread, from), devices.Addr(block), value, size, device))
}

//export ferryIsPresent
func ferryIsPresent(address uintptr, device int64) int32 {
	return int32(library.IsPresent(mapping.HostAddr(address), device))
}

//export ferryIsAccessible
func ferryIsAccessible(address uintptr, size uint64, device int64) int32 {
	return int32(library.IsAccessible(mapping.HostAddr(address), size, device))
}

//export ferryMappedPointer
func ferryMappedPointer(address uintptr, device int64, inCallback bool) uint64 {
	return uint64(library.MappedPointer(mapping.HostAddr(address), device, inCallback))
}

//export ferryAssociate
func ferryAssociate(thread uint64, from, address uintptr, block, size uint64, device int64) int32 {
	return int32(library.Associate(caller(thread, from), mapping.HostAddr(address), devices.Addr(block), size, device))
}

//export ferryDisassociate
func ferryDisassociate(thread uint64, from, address uintptr, device int64) int32 {
	return int32(library.Disassociate(caller(thread, from), mapping.HostAddr(address), device))
}

//export ferryOpenInterop
func ferryOpenInterop(object *C.struct_ferry_interop) int32 {
	return int32(library.OpenInterop((*abi.Interop)(unsafe.Pointer(object))))
}

//export ferrySyncInterop
func ferrySyncInterop(handle uint64) int32 { return int32(library.SyncInterop(handle)) }

//export ferryCloseInterop
func ferryCloseInterop(handle uint64) int32 { return int32(library.CloseInterop(handle)) }

//export ferryForward
func ferryForward(name *C.char, words *uint64) uintptr {
	return library.Forward(C.GoString(name), (*omp.Words)(unsafe.Pointer(words)))
}

//export ferryServeRPC
func ferryServeRPC(callback uintptr) { library.ServeRPC(callback) }

//export ferrySetInfo
func ferrySetInfo(flags uint32) { library.SetInfo(flags) }

//export ferryDumpTables
func ferryDumpTables() { library.DumpTables() }

//export ferryStartDevices
func ferryStartDevices() int32 { return int32(library.StartDevices()) }

//export ferryPrintDevice
func ferryPrintDevice(device int64) int32 {
	return int32(library.PrintDevice(descriptor.Writer(syscall.Stdout), device))
}

//export ferryTeamMemoryLimit
func ferryTeamMemoryLimit(device int64, bytes *uint64) int32 {
	limit, status := library.TeamMemoryLimit(device)
	*bytes = limit
	return int32(status)
}

//export ferryDeviceWithUID
func ferryDeviceWithUID(uid *C.char, none int64) int64 {
	if number, found := library.DeviceWithUID(C.GoString(uid)); found {
		return number
	}
	return none
}

// uids are never freed: the program may keep them.
var uids = xsync.NewMapOf[string, *C.char]()

//export ferryDeviceUID
func ferryDeviceUID(device int64) *C.char {
	uid := library.DeviceUID(device)
	if uid == "" {
		return nil
	}
	kept, _ := uids.LoadOrCompute(uid, func() *C.char { return C.CString(uid) })
	return kept
}
