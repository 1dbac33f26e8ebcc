//go:build linux && amd64 && cgo

package llvm

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ferry/ferry/devices"
)

// An image is a file's code on one device. Its methods do not call the library.
type image struct {
	device    *device
	kernels   map[string]uintptr
	variables map[string]devices.Addr
}

// load has the library load all that it has been given for the device, which any directive does.
func (d *device) load(t *table) (devices.Image, error) {
	im := &image{d, t.kernels, map[string]devices.Addr{}}
	if _, err := d.run(d.beginData, &arguments{1: uintptr(d.number)}); err != nil {
		return nil, err
	}
	for name, host := range t.variables {
		im.variables[name] = d.translate(host)
	}
	return im, im.holdFunctions(t.functions)
}

func (d *device) translate(host uintptr) devices.Addr {
	address, _ := d.call(d.mappedPointer, host, uintptr(d.number))
	return devices.Addr(address)
}

// holdFunctions stands in for the image's variables that hold the addresses of functions. The library gives only their values.
func (im *image) holdFunctions(functions map[string]uintptr) error {
	if len(functions) == 0 {
		return nil
	}
	d, size := im.device, 8*uint64(len(functions))
	block, err := d.allocate(d.alloc, size)
	if err != nil {
		return err
	}
	var values []devices.Addr
	for name, host := range functions {
		im.variables[name] = block + devices.Addr(8*len(values))
		values = append(values, d.translate(host))
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&values[0])
	return d.copy(uintptr(block), d.number, uintptr(unsafe.Pointer(&values[0])), onHost, size)
}

var errNotListed = errors.New("LLVM's runtime has not loaded it")

func (im *image) Variable(name string) (devices.Addr, error) {
	if im.variables[name] == 0 {
		return 0, errNotListed
	}
	return im.variables[name], nil
}

func (im *image) Kernel(name string) (devices.Kernel, error) {
	if im.kernels[name] == 0 {
		return nil, fmt.Errorf("kernel %s: %w", name, errNotListed)
	}
	return &kernel{im.device, name, im.kernels[name]}, nil
}

// Unload leaves the image to the library, which runs its destructors at exit.
func (im *image) Unload() error { return nil }
