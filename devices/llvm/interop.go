//go:build linux && amd64 && cgo

package llvm

import (
	"unsafe"

	"github.com/ferry/ferry/devices"
)

// An interop is a device's handles with a stream for the program. Each is reused and never destroyed,
// as to destroy one of its own aborts LLVM 22 on most GPUs.
type interop struct {
	devices.Native
	await func() error // for the program's work on the stream
}

func (q *queue) Native() devices.Native {
	if q.interop == nil {
		if q.interop = q.idleInterops.Pop(); q.interop == nil {
			q.interop = q.newInterop()
		}
	}
	return q.interop.Native
}

// The values of omp_interop_property_t.
const (
	runtimeProperty, vendorProperty                   = -1, -3
	platformProperty, deviceProperty, contextProperty = -6, -7, -8
	streamProperty                                    = -9
)

func (d *device) newInterop() *interop {
	o := &interop{await: func() error { return nil }}
	switch d.family {
	case hostFamily:
		return o
	case nvidiaFamily:
		return d.cuda.newInterop()
	}
	const target, targetSync = 1, 2 // the first kind has only the device's handles, and the second only a stream
	handles, stream := d.newObject(target), d.newObject(targetSync)
	o.Native = devices.Native{
		Runtime: int(d.property(d.interopInt, handles, runtimeProperty)), Vendor: int(d.property(d.interopInt, handles, vendorProperty)),
		Platform: d.property(d.interopPointer, handles, platformProperty), Device: d.property(d.interopPointer, handles, deviceProperty),
		Context: d.property(d.interopPointer, handles, contextProperty), Stream: d.property(d.interopPointer, stream, streamProperty),
	}
	if stream != 0 && d.family != amdFamily { // whose stream is the plugin's own, which no program can use
		o.await = func() error {
			_, err := d.call(d.useInterop, 0, 0, uintptr(unsafe.Pointer(&stream)), uintptr(d.number))
			return err
		}
	}
	return o
}

func (d *device) newObject(kind uintptr) (object uintptr) {
	_, _ = d.call(d.initInterop, 0, 0, uintptr(unsafe.Pointer(&object)), kind, uintptr(d.number))
	return object
}

// property returns 0 for one that the object lacks.
func (d *device) property(get function, object uintptr, property int) uintptr {
	const success = 0
	var code int32
	if object != 0 {
		if value, _ := d.call(get, object, uintptr(property), uintptr(unsafe.Pointer(&code))); code == success {
			return value
		}
	}
	return 0
}
