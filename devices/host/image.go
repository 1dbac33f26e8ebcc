//go:build linux && amd64 && cgo

package host

/*
#cgo CFLAGS: -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "image.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host/internal/kernelrt"
)

// An image is one instance of an ELF shared object.
type image struct {
	handle unsafe.Pointer
	file   *os.File
}

// loads makes each image's path unique: the dynamic loader takes two objects
// with one path for the same, and a program may close our descriptors.
var loads atomic.Uint64

func (d *driver) Load(contents []byte) (devices.Image, error) {
	im, err := loadImage(contents, d.imageFolder)
	if err != nil {
		return nil, err
	}
	return im, nil
}

// createFile makes a file in memory, which leaves nothing behind however the process ends. A profiler
// reads its symbols after that end, so with a folder the file is a real one, and stays.
func createFile(folder string) (*os.File, error) {
	if folder != "" {
		return os.CreateTemp(folder, "ferry-image-*.so")
	}
	fd, err := unix.MemfdCreate("ferry-image", unix.MFD_CLOEXEC)
	return os.NewFile(uintptr(fd), "image"), err
}

func loadImage(contents []byte, folder string) (*image, error) {
	file, err := createFile(folder)
	if err != nil {
		return nil, fmt.Errorf("create a file for the image: %w", err)
	}
	im := &image{file: file}
	if _, err = file.Write(contents); err == nil {
		err = im.open(int(file.Fd()))
	}
	if err != nil {
		return nil, errors.Join(err, im.file.Close())
	}
	return im, nil
}

func (im *image) open(fd int) error {
	// The path holds the process number, so that a debugger can open it too.
	serial := strings.NewReplacer("0", "/", "1", "./").Replace(fmt.Sprintf("%b", loads.Add(1)))
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return fmt.Errorf("images are loaded through /proc: %w", err)
	}
	path := C.CString(fmt.Sprintf("/proc/%s/fd/%s%d", self, serial, fd))
	defer C.free(unsafe.Pointer(path))

	var problem [512]C.char
	if im.handle = C.ferry_open_image(path, &problem[0], C.size_t(len(problem))); im.handle == nil {
		return errors.New(C.GoString(&problem[0]))
	}
	return nil
}

// A hostFile is an executable or a library that the dynamic loader has loaded.
type hostFile struct{ record unsafe.Pointer }

// libompsMark is a routine that only libomp defines.
const libompsMark = "__kmpc_fork_call"

func hostsLibomp() hostFile {
	name := C.CString(libompsMark)
	defer C.free(unsafe.Pointer(name))
	return fileAt(uintptr(C.ferry_find_symbol(nil, name)))
}

func (f hostFile) path() string { return C.GoString(C.ferry_library_path(f.record)) }

// libraryNamed returns the nil file if no library has been loaded under that name.
func libraryNamed(name string) hostFile {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return hostFile{C.ferry_library_named(cName)}
}

func fileAt(address uintptr) hostFile { return hostFile{C.ferry_library_at(C.uintptr_t(address))} }

// find returns the library itself, or one that it needs, whichever defines a symbol for others.
func (f hostFile) find(symbol string) hostFile {
	name := C.CString(symbol)
	defer C.free(unsafe.Pointer(name))
	return fileAt(uintptr(C.ferry_find_in_library(f.record, name)))
}

func (f hostFile) exports(symbol string) bool { return f.find(symbol) == f }

// base returns the address from which the image's symbols count.
func (im *image) base() uintptr { return uintptr(C.ferry_image_base(im.handle)) }

func (im *image) symbol(name string) (uintptr, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	if address := C.ferry_find_symbol(im.handle, cName); address != 0 {
		return uintptr(address), nil
	}
	return 0, fmt.Errorf("the image does not define %s", name)
}

func (im *image) Kernel(name string) (devices.Kernel, error) {
	entry, err := im.symbol(name)
	if err != nil {
		return nil, err
	}
	return &function{name, entry}, nil
}

func (im *image) Variable(name string) (devices.Addr, error) {
	address, err := im.symbol(name)
	return devices.Addr(address), err
}

func (im *image) Unload() error {
	if C.ferry_close_image(im.handle) != 0 {
		return errors.Join(errors.New("the dynamic loader could not close the image"), im.file.Close())
	}
	return im.file.Close()
}

// A function is a kernel in an image.
type function struct {
	name  string
	entry uintptr
}

func (f *function) Name() string { return f.name }

// Entry returns the function's address, for a caller in C that runs it itself.
func (f *function) Entry() uintptr { return f.entry }

func (f *function) Run(launch *devices.Launch) error {
	words := launch.Args
	if launch.OpenMP {
		words = append([]uint64{math.MaxUint64}, words...) // a kernel has no use for its leading argument here
	}
	kernelrt.Call(f.entry, words)
	return nil
}
