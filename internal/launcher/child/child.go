//go:build linux && cgo

// Package child starts a program as if the ferry command were not there. The program has the signals,
// descriptors, limits and variables that the command was started with, and gets the signals that are sent to it.
package child

/*
#cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE
#include <stdlib.h>
#include "child.h"
*/
import "C"

import (
	"os"
	"syscall"
	"unsafe"
)

// Environ is os.Environ, with the variables that the command's own runtime must not heed.
func Environ() (env []string) {
	for _, variable := range os.Environ() {
		seen := C.CString(variable)
		env = append(env, C.GoString(C.ferry_original_variable(seen)))
		C.free(unsafe.Pointer(seen))
	}
	return env
}

// cStrings is never freed, as a command starts one program.
func cStrings(texts []string) **C.char {
	list := make([]*C.char, len(texts)+1)
	for i, text := range texts {
		list[i] = C.CString(text)
	}
	return &list[0]
}

// Become replaces this process with a program. If that fails, the process can only report so and exit.
func Become(path string, args, env []string) error {
	return syscall.Errno(C.ferry_become(C.CString(path), cStrings(args), cStrings(env)))
}

// A Program has its process number, and starts at Run.
type Program struct {
	PID     int
	channel *os.File
}

// Hold prepares a program. Unless that outlives this process, it is killed when this process is.
// A process may call it once, and not from a goroutine that is locked to its thread.
func Hold(path string, args, env []string, outlives bool) (*Program, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = syscall.Close(ends[1]) }()
	channel, both := os.NewFile(uintptr(ends[0]), "program"), [2]C.int{C.int(ends[0]), C.int(ends[1])}
	pid, err := C.ferry_fork_held(C.CString(path), cStrings(args), cStrings(env), &both[0], C.bool(outlives))
	if pid < 0 {
		return nil, err
	}
	return &Program{int(pid), channel}, nil
}

// Run returns how the program has ended, or why it could not start.
func (p *Program) Run() (status syscall.WaitStatus, err error) {
	defer func() { _ = p.channel.Close() }()
	_, _ = p.channel.Write([]byte{1}) // if it has been killed already, its status says so
	C.ferry_await_child()
	_, err = syscall.Wait4(p.PID, &status, 0, nil)
	var refusal [1]byte
	if n, _ := p.channel.Read(refusal[:]); n > 0 {
		err = syscall.Errno(refusal[0])
	}
	return status, err
}
