//go:build linux && amd64

// Command libomptarget is ferry's drop-in libomptarget.so; make builds it.
//
// The C files are the library's entry points. They do what Go cannot: call
// libomp, mappers and kernels on the program's own thread and stack. Everything
// else goes through the exports here to package omp.
package main

/*
#cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE
#cgo LDFLAGS: -L${SRCDIR}
#include "shim.h"
*/
import "C"

import (
	"os"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/omp"
	"github.com/ferry/ferry/mapping"
)

var library = omp.New(os.Getenv, os.Stderr)

// The build fails if the two sides disagree on these sizes.
var (
	_ [unsafe.Sizeof(abi.Call{})]byte = [C.sizeof_struct_ferry_call]byte{}
	_ [unsafe.Sizeof(abi.Item{})]byte = [C.sizeof_struct_ferry_component]byte{}
)

func main() {}

//export ferryRegister
func ferryRegister(descriptor uintptr, policy int32) int32 {
	return int32(library.Register(descriptor, omp.Policy(policy)))
}

//export ferryUnregister
func ferryUnregister(descriptor uintptr) { library.Unregister(descriptor) }

//export ferryDeviceCount
func ferryDeviceCount() int { return library.DeviceCount() }

//export ferryDo
func ferryDo(call *C.struct_ferry_call) int32 {
	return int32(library.Do((*abi.Call)(unsafe.Pointer(call))))
}

//export ferryFinish
func ferryFinish(thread uint64) int32 { return int32(library.Finish(thread)) }

//export ferryQuery
func ferryQuery(slot uintptr) int32 { return int32(library.Query(slot)) }

//export ferryAlloc
func ferryAlloc(thread, size uint64, device int64, block *uint64) int32 {
	address, status := library.Alloc(thread, size, device)
	*block = uint64(address)
	return int32(status)
}

//export ferryFree
func ferryFree(thread, block uint64, device int64) int32 {
	return int32(library.Free(thread, devices.Addr(block), device))
}

//export ferryMemcpy
func ferryMemcpy(thread, dst uint64, dstDevice int64, src uint64, srcDevice int64, size uint64) int32 {
	return int32(library.Memcpy(thread, omp.Place{Address: dst, Device: dstDevice}, omp.Place{Address: src, Device: srcDevice}, size))
}

//export ferryIsPresent
func ferryIsPresent(address uintptr, device int64) int32 {
	return int32(library.IsPresent(mapping.HostAddr(address), device))
}

//export ferryMappedPointer
func ferryMappedPointer(address uintptr, device int64) uint64 {
	return uint64(library.MappedPointer(mapping.HostAddr(address), device))
}

//export ferryAssociate
func ferryAssociate(address uintptr, block, size uint64, device int64) int32 {
	return int32(library.Associate(mapping.HostAddr(address), devices.Addr(block), size, device))
}

//export ferryDisassociate
func ferryDisassociate(address uintptr, device int64) int32 {
	return int32(library.Disassociate(mapping.HostAddr(address), device))
}
