package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/mapping"
)

// A Handle is registered data, which follows the tasks that name it. They run as if in the order of their
// submission, as with [In] and [Out], and each finds the newest value on its device.
//
// From its registration on, the program may touch the data only within [Acquire], or after [Unregister] or [Runtime.Close].
type Handle engine.Handle

func (h *Handle) inner() *engine.Handle { return (*engine.Handle)(h) }

// Register returns a handle of the elements of s, and of all that they reach. A kernel gets a []T.
//
// Pointers are followed as for a [Map], but only now and after each Acquire that writes. So a
// task costs the same whatever the size of the structure. Two handles cannot share data.
func Register[T any](rt *Runtime, s []T) (*Handle, error) { return register(rt, Slice(ToFrom, s)) }

// RegisterPointer is Register for *p. A kernel gets a *T.
func RegisterPointer[T any](rt *Runtime, p *T) (*Handle, error) {
	return register(rt, Pointer(ToFrom, p))
}

func register(rt *Runtime, m Map) (*Handle, error) {
	h, err := rt.inner().Register(m.inner)
	return (*Handle)(h), err
}

// Read names the data, for a [Target] or an [Acquire] that leaves it as it is.
func (h *Handle) Read() Map { return Map{h.inner().As(mapping.To)} }

// Write names data that is about to be overwritten, so its value is not fetched. Whatever
// is not overwritten is unspecified afterwards, and so is all of it if the task fails.
func (h *Handle) Write() Map { return Map{h.inner().As(mapping.From)} }

// ReadWrite names data that is to be changed. If a Go kernel fails, what it has stored until then stays.
func (h *Handle) ReadWrite() Map { return Map{h.inner().As(mapping.To | mapping.From)} }

// ValidOn reports where the newest value is at this instant: on the host, and on which devices.
func (h *Handle) ValidOn() (host bool, devices []int) { return h.inner().Validity() }

// Acquire runs f on the host, while the program's own memory holds the data that the maps name. They
// must come from handles. With a nil f it only brings data that is read to the host.
// As with [Data], f must not wait for work that is ordered after this operation.
func Acquire(f func(ctx context.Context) error, maps ...Map) Op {
	return Op{engine.Acquire(f, innerMaps(maps))}
}

// Prefetch makes data valid on a device. It is ordered as a reader.
func Prefetch(handles ...*Handle) Op { return Op{engine.Prefetch(innerHandles(handles))} }

// Unregister brings data back to the host for good, and frees its copies. Later tasks that name it fail.
// It does so even after a task of the data has failed, and then ends with that task's error.
func Unregister(handles ...*Handle) Op { return Op{engine.Unregister(innerHandles(handles))} }

func innerHandles(handles []*Handle) []*engine.Handle {
	inner := make([]*engine.Handle, len(handles))
	for i, h := range handles {
		inner[i] = h.inner()
	}
	return inner
}
