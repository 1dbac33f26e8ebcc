package ferry

import (
	"context"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/queue"
)

// A Future is the outcome of a submitted operation. It ends once, after all that
// the operation was ordered behind, and then ferry is through with its data.
type Future queue.Future

func (f *Future) inner() *queue.Future { return (*queue.Future)(f) }

// Wait returns the operation's error once it has ended. If ctx is done first, Wait
// returns ctx's error and the operation goes on.
func (f *Future) Wait(ctx context.Context) error { return engine.Wait(ctx, f.inner()) }

// Poll reports, without blocking, whether the operation has ended and how.
func (f *Future) Poll() (done bool, err error) { return engine.Poll(f.inner()) }

// Done returns a channel that is closed when the operation has ended.
func (f *Future) Done() <-chan struct{} { return f.inner().Done() }

// OnDone arranges one call of callback with the operation's error: at once if it
// has ended, and otherwise on the goroutine that ends it. The callback must not
// block. If it panics or calls runtime.Goexit, that ends the program.
func (f *Future) OnDone(callback func(error)) { engine.OnDone(f.inner(), callback) }

// NewPromise returns a future for something that happens outside ferry, and the function that ends it. Only
// the first call of that counts, and it runs the callbacks. Close waits for the operations that wait for a promise.
func NewPromise() (_ *Future, end func(error)) {
	f := new(queue.Future)
	return (*Future)(f), func(err error) { f.Complete(err) }
}

// Join returns a future that ends when all the given ones have, with the error of
// the first in the list that failed. Nil futures are ignored.
func Join(futures ...*Future) *Future {
	parts := make([]*queue.Future, 0, len(futures))
	for _, f := range futures {
		if f != nil {
			parts = append(parts, f.inner())
		}
	}
	return (*Future)(queue.Join(parts...))
}

// A Dependence is something that an operation waits for: a [*Future], or the
// result of [In], [Out], [InOut] or [OrderOnly].
//
// An operation that waits for a failed one is skipped and gets the same error.
// With a future that is always so. Through data, a [Handle] or a [Stream] it is so for the
// operations submitted until the error has been seen, that is, returned by
// [Future.Wait], [Future.Poll], [Runtime.Wait] or Run.
type Dependence interface{ addTo(*dependences) }

type dependences engine.Task

func ordered(t *engine.Task, after []Dependence) *engine.Task {
	for _, dependence := range after {
		if dependence != nil {
			dependence.addTo((*dependences)(t))
		}
	}
	return t
}

func (f *Future) addTo(d *dependences) {
	if f != nil {
		(*engine.Task)(d).After(f.inner())
	}
}

// Each kind of access is a single pointer, which fits in an interface without an allocation.
type (
	reads  struct{ key unsafe.Pointer }
	writes struct{ key unsafe.Pointer }
)

func (r reads) addTo(d *dependences) { (*engine.Task)(d).Access(r.key, false) }

func (w writes) addTo(d *dependences) { (*engine.Task)(d).Access(w.key, true) }

// In waits for the earlier operations of the runtime, on any device, that gave p
// to Out or InOut. As in OpenMP only the address counts: use &x[0] for a slice.
func In[T any](p *T) Dependence { return reads{unsafe.Pointer(p)} }

// Out waits for the earlier operations that gave p to In, Out or InOut.
func Out[T any](p *T) Dependence { return writes{unsafe.Pointer(p)} }

// InOut orders as Out does, and says that the operation also reads the data.
func InOut[T any](p *T) Dependence { return Out(p) }

// OrderOnly waits for the given dependences, but the operation runs even if they have
// failed, as a clean-up must. On a Stream, those failures do not reach it through the stream either.
// Give a clean-up a context that is not cancelled with the work, such as that of [context.WithoutCancel].
func OrderOnly(after ...Dependence) Dependence { return orderOnly(slices.Clone(after)) }

type orderOnly []Dependence

func (o orderOnly) addTo(d *dependences) {
	t := (*engine.Task)(d)
	t.IgnoreFailuresOf(func() { ordered(t, o) })
}
