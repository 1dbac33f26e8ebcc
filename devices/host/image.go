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
	"strings"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
)

// An image is one instance of an ELF shared object.
type image struct {
	handle      unsafe.Pointer
	releaseFile func() error
	layout      layout
}

func (d *driver) Load(contents []byte) (devices.Image, error) {
	if abi.IsWrapped(contents) {
		return d.loadRegions(contents)
	}
	object, err := readObject(contents)
	if err != nil {
		return nil, err
	}
	im, err := d.images.load(contents)
	if err != nil {
		return nil, err
	}
	im.layout = object.layout()
	return im, nil
}

func (s imageStore) load(contents []byte) (im *image, err error) {
	im = new(image)
	if im.releaseFile, err = s.withFile(contents, im.open); err != nil {
		return nil, err
	}
	return im, nil
}

func (im *image) open(path string) error {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var problem [512]C.char
	if im.handle = C.ferry_open_image(cPath, &problem[0], C.size_t(len(problem))); im.handle == nil {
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
	if address := C.ferry_find_symbol(im.handle, cName); address != 0 && !strings.Contains(name, "\x00") {
		return uintptr(address), nil
	}
	return 0, fmt.Errorf("the image does not define %s", abi.Printable(name))
}

func (im *image) Kernel(name string) (devices.Kernel, error) {
	entry, err := im.symbol(name)
	if err != nil {
		return nil, err
	}
	if err = im.layout.checkFunction(name, uint64(entry-im.base())); err != nil {
		return nil, err
	}
	return &function{name: name, entry: entry}, nil
}

func (im *image) Variable(name string) (devices.Addr, error) {
	address, err := im.symbol(name)
	return devices.Addr(address), err
}

func (im *image) Unload() error {
	if C.ferry_close_image(im.handle) != 0 {
		return errors.Join(errors.New("the dynamic loader could not close the image"), im.releaseFile())
	}
	return im.releaseFile()
}
