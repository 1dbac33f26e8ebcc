package omp

import (
	"errors"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/queue"
)

// OpenInterop fills in the interop object for object.Device, with a stream of its
// own. For the host's number it returns FallBack.
func (r *Runtime) OpenInterop(object *abi.Interop) Status {
	d, err := r.target(object.Device)
	if err != nil {
		return r.fatalf("interop: %v", err)
	} else if d == nil {
		return FallBack
	}
	stream, err := d.NewStream()
	if err == nil {
		err = stream.Run(queue.Issue(func(lane *queue.Lane) {
			native := lane.Native()
			object.Runtime, object.Vendor = int64(native.Runtime), int64(native.Vendor)
			object.Platform, object.NativeDevice, object.Context, object.Stream = native.Platform, native.Device, native.Context, native.Stream
		}))
	}
	if err != nil {
		return r.fatalf("interop on device %d: %v", d.Number, err)
	}
	object.Handle = r.handles.Add(1)
	r.interops.Store(object.Handle, stream)
	return OK
}

// SyncInterop waits for the work that the program has put on an object's stream.
func (r *Runtime) SyncInterop(handle uint64) Status {
	err := errors.New("the object was destroyed already, or never initialized")
	if stream, known := r.interops.Load(handle); known {
		err = stream.Run(queue.Issue(func(lane *queue.Lane) { lane.Native() }))
	}
	if err != nil {
		return r.fatalf("interop: %v", err)
	}
	return OK
}

// CloseInterop releases an object's stream.
func (r *Runtime) CloseInterop(handle uint64) Status {
	if stream, known := r.interops.Delete(handle); known {
		return r.failed("interop", stream.Close())
	}
	return OK
}
