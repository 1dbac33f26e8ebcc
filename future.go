package ferry

import (
	"context"
	"fmt"
	"runtime/debug"
	"unsafe"

	"github.com/ferry/ferry/internal/engine/depend"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// A Future is the outcome of a submitted operation. It ends once, after all that
// the operation was ordered behind, and then ferry is through with its data.
type Future queue.Future

func (f *Future) inner() *queue.Future { return (*queue.Future)(f) }

// Wait returns the operation's error once it has ended. If ctx is done first, Wait
// returns ctx's error and the operation goes on.
func (f *Future) Wait(ctx context.Context) error {
	if err := await(ctx, f.inner()); err != nil {
		return err
	}
	_, err := f.Poll()
	return err
}

// await returns an error only if ctx is done before f has ended.
func await(ctx context.Context, f *queue.Future) error {
	if done, _ := f.Poll(); done || ctx.Done() == nil {
		_ = f.Wait()
		return nil
	}
	defer probe.Begin().End(probe.FutureWait, "")
	select {
	case <-f.Done():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Poll reports, without blocking, whether the operation has ended and how.
func (f *Future) Poll() (done bool, err error) {
	done, err = f.inner().Poll()
	return done, see(err)
}

// Done returns a channel that is closed when the operation has ended.
func (f *Future) Done() <-chan struct{} { return f.inner().Done() }

// OnDone arranges one call of callback with the operation's error: at once if it
// has ended, and otherwise on the goroutine that ends it. The callback must not
// block. If it panics, the panic ends the program, as on any goroutine.
func (f *Future) OnDone(callback func(error)) {
	f.inner().OnComplete(func(err error) {
		defer crashOnPanic()
		if failed := asFailure(err); failed != nil {
			err = failed.error
		}
		callback(err)
	})
}

// crashOnPanic keeps an actor's mailbox from swallowing a callback's panic, and
// with it the work that was queued behind.
func crashOnPanic() {
	if value := recover(); value != nil {
		stack := debug.Stack()
		go panic(fmt.Sprintf("ferry: a completion callback panicked: %v\n\n%s", value, stack))
		select {}
	}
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
// result of [In], [Out] or [InOut].
//
// An operation that waits for a failed one is skipped and gets the same error.
// With a future that is always so. Through data or a [Stream] it is so for the
// operations submitted until the error has been seen, that is, returned by
// [Future.Wait], [Future.Poll], [Runtime.Wait] or Run.
type Dependence interface{ addTo(*dependences) }

type dependences struct {
	futures  []*queue.Future
	accesses []depend.Access
}

func (f *Future) addTo(d *dependences) {
	if f != nil {
		d.futures = append(d.futures, f.inner())
	}
}

// Each kind of access is a single pointer, which fits in an interface without an allocation.
type (
	reads  struct{ key unsafe.Pointer }
	writes struct{ key unsafe.Pointer }
)

func (r reads) addTo(d *dependences) { d.accesses = append(d.accesses, depend.Access{Key: r.key}) }

func (w writes) addTo(d *dependences) {
	d.accesses = append(d.accesses, depend.Access{Key: w.key, Writes: true})
}

// In waits for the earlier operations of the runtime, on any device, that gave p
// to Out or InOut. As in OpenMP only the address counts: use &x[0] for a slice.
func In[T any](p *T) Dependence { return reads{unsafe.Pointer(p)} }

// Out waits for the earlier operations that gave p to In, Out or InOut.
func Out[T any](p *T) Dependence { return writes{unsafe.Pointer(p)} }

// InOut orders as Out does, and says that the operation also reads the data.
func InOut[T any](p *T) Dependence { return Out(p) }
