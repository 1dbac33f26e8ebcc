package ferry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

type faultRecord struct {
	Value int
	Data  []int
}

// Each call of the driver fails or panics in turn.
func TestEveryFaultIsReportedAndRolledBack(t *testing.T) {
	kinds := map[string]bool{}
	for _, blocking := range []bool{false, true} {
		for _, panics := range []bool{false, true} {
			for victim, kind := int64(1), "none yet"; kind != ""; victim++ {
				kind = runWithFault(t, victim, blocking, panics)
				kinds[kind] = true
			}
		}
	}
	assert.ElementsMatch(t, []string{
		"", "open", "close", "load", "unload", "kernel", "queue", "close queue", "alloc", "free",
		"upload", "download", "copy", "fill", "launch", "mark", "record", "wait", "notify",
	}, slices.Collect(maps.Keys(kinds)))
}

// runWithFault returns the kind of the step that failed, or "" if there were fewer.
func runWithFault(t *testing.T, victim int64, blocking, panics bool) string {
	image, injected := NewImage([]byte("image")), errors.New("injected")
	var steps, completions atomic.Int64
	var hit atomic.Pointer[string]
	hit.Store(new(""))
	driver := &fakedevice.Driver{Before: func(step fakedevice.Step) error {
		if steps.Add(1) != victim {
			return nil
		} else if hit.Store(&step.Kind); panics {
			panic(injected)
		}
		return injected
	}}
	rt, err := Open(&Options{Drivers: []devices.Driver{driver}})
	require.NoError(t, err)
	d, data, extra := rt.Device(0), []int{1, 2, 3}, []int{4}
	r, failures := &faultRecord{7, data}, 0
	isInjected := func(err error) bool {
		if err != nil {
			require.ErrorIs(t, err, injected, "step %d", victim)
			failures++
		}
		return err != nil
	}
	ops := []Op{
		Enter(Pointer(To, r)),
		Target(image.Kernel("k"), Pointer(ToFrom|Always, r), Slice(ToFrom, extra), Slice(Private|To, extra)),
		Target(image.Kernel("k"), Pointer(ToFrom, &faultRecord{8, extra})),
		Target(image.Kernel("k"), Slice(ToFrom, data)), Target(image.Kernel("k"), Slice(ToFrom, extra)),
		Update(Pointer(To, r)), Update(Pointer(From, r)), Exit(Pointer(From, r)),
	}
	if buffer, err := NewBuffer[int](d, 2); !isInjected(err) {
		ops = append(ops, Copy(buffer.Slice(0, 1), buffer.Slice(1, 2)), Free(buffer))
	}
	for i, op := range ops {
		before := d.Mappings()
		if blocking {
			err = d.Run(t.Context(), op)
			completions.Add(1)
		} else {
			f := d.Submit(t.Context(), op)
			f.OnDone(func(error) { completions.Add(1) })
			err = f.Wait(t.Context())
		}
		where := fmt.Sprintf("step %d (%s), operation %d", victim, *hit.Load(), i)
		if isInjected(err) && (i != 7 || *hit.Load() != "free") { // an Exit has taken effect when it frees
			require.Equal(t, before, d.Mappings(), where)
		}
		require.Equal(t, [][]int{{7, 1, 2, 3}, {4}}, [][]int{append([]int{r.Value}, r.Data...), extra}, where)
		require.Same(t, &data[0], &r.Data[0], where)
	}
	isInjected(d.Run(t.Context(), Exit(Pointer(Delete, r))))
	assert.Empty(t, d.Mappings(), "step %d", victim)
	assert.Zero(t, driver.LiveBlocks(), "step %d (%s)", victim, *hit.Load())
	isInjected(rt.Close())
	require.Equal(t, *hit.Load() != "", failures > 0, "the failure of step %d (%s) was not reported", victim, *hit.Load())
	if *hit.Load() != "open" && *hit.Load() != "close" {
		assert.Len(t, driver.Steps("close"), 1, "step %d (%s) kept the driver from closing", victim, *hit.Load())
	}
	assert.EqualValues(t, len(ops), completions.Load())
	return *hit.Load()
}

func TestClosingInMidFlightEndsEveryFutureOnce(t *testing.T) {
	for range 30 {
		rt, err := Open(&Options{Drivers: []devices.Driver{new(fakedevice.Driver)}})
		require.NoError(t, err)
		var submitted, ended atomic.Int64
		var all sync.WaitGroup
		started, shared := make(chan bool, 8), make([]int, 4)
		for range cap(started) {
			all.Go(func() {
				for own, closed := make([]int, 4), false; !closed; {
					f := rt.Device(0).Submit(t.Context(), Enter(Slice(To|Always, shared), Slice(To, own)))
					if submitted.Add(1) <= int64(cap(started)) {
						started <- true
					}
					f.OnDone(func(error) { ended.Add(1) })
					err := errors.Join(rt.Device(0).Run(t.Context(), Exit(Slice(Release, own))), f.Wait(t.Context()))
					closed = err != nil
					assert.True(t, err == nil || errors.Is(err, ErrClosed), err)
				}
			})
		}
		for range cap(started) {
			<-started
		}
		require.NoError(t, rt.Close())
		all.Wait()
		require.Equal(t, submitted.Load(), ended.Load())
	}
}
