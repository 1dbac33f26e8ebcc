//go:build linux && amd64 && cgo

package llvm

import (
	"errors"
	"unsafe"

	"github.com/ferry/ferry/devices"
)

// interop holds the library's objects behind one of ferry's. One kind has the device's handles, and the other a stream.
type interop struct {
	isOpen         bool
	target, stream uintptr // 0 if the device has none
}

// The values of omp_interop_property_t.
const (
	runtimeProperty, vendorProperty                   = -1, -3
	platformProperty, deviceProperty, contextProperty = -6, -7, -8
	streamProperty                                    = -9
)

func (q *queue) Native() devices.Native {
	const target, targetSync = 1, 2
	o := &q.interop
	if !o.isOpen && !q.info.SharesHostMemory { // 19 stops with an error on the host's processors
		o.isOpen = true
		_, _ = q.call(q.initInterop, 0, 0, uintptr(unsafe.Pointer(&o.target)), target, uintptr(q.number))
		_, _ = q.call(q.initInterop, 0, 0, uintptr(unsafe.Pointer(&o.stream)), targetSync, uintptr(q.number))
	}
	get := func(f function, object uintptr, property int) uintptr {
		const success = 0
		var code int32
		if object != 0 {
			if value, _ := q.call(f, object, uintptr(property), uintptr(unsafe.Pointer(&code))); code == success {
				return value
			}
		}
		return 0
	}
	return devices.Native{
		Runtime: int(get(q.interopInt, o.target, runtimeProperty)), Vendor: int(get(q.interopInt, o.target, vendorProperty)),
		Platform: get(q.interopPointer, o.target, platformProperty), Device: get(q.interopPointer, o.target, deviceProperty),
		Context: get(q.interopPointer, o.target, contextProperty), Stream: get(q.interopPointer, o.stream, streamProperty),
	}
}

func (o *interop) await(d *device) error { return d.onObject(d.useInterop, &o.stream) }

func (o *interop) destroy(d *device) error {
	return errors.Join(d.onObject(d.destroyInterop, &o.stream), d.onObject(d.destroyInterop, &o.target))
}

func (d *device) onObject(f function, object *uintptr) (err error) {
	if *object != 0 {
		_, err = d.call(f, 0, 0, uintptr(unsafe.Pointer(object)), uintptr(d.number))
	}
	return err
}
