package ferry

import (
	"errors"
	"fmt"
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

// Each step of the driver fails or panics in turn, under operations that are submitted.
func TestEveryFaultIsReportedAndRolledBack(t *testing.T) {
	image, injected := NewImage([]byte("image")), errors.New("injected")
	for _, panics := range []bool{false, true} {
		for victim, hit := int64(1), true; hit; victim++ {
			var steps atomic.Int64
			driver := &fakedevice.Driver{Before: func(fakedevice.Step) error {
				if steps.Add(1) != victim {
					return nil
				} else if panics {
					panic(injected)
				}
				return injected
			}}
			rt, err := Open(&Options{Drivers: []devices.Driver{driver}})
			require.NoError(t, err)
			d, data, extra := rt.Device(0), []int{1, 2, 3}, []int{4}
			r, failures := &faultRecord{7, data}, 0
			var completions atomic.Int64
			ops := []Op{
				Enter(Pointer(To, r)),
				Target(image.Kernel("k"), Pointer(ToFrom|Always, r), Slice(ToFrom, extra), Slice(Private|To, extra)),
				Target(image.Kernel("k"), Pointer(ToFrom, &faultRecord{8, extra})),
				Update(Pointer(To, r)), Update(Pointer(From, r)), Exit(Pointer(From, r)),
			}
			for i, op := range ops {
				before, where := d.Mappings(), fmt.Sprintf("step %d, operation %d", victim, i)
				f := d.Submit(t.Context(), op)
				f.OnDone(func(error) { completions.Add(1) })
				if err := f.Wait(t.Context()); err != nil {
					require.ErrorIs(t, err, injected, where)
					require.Equal(t, before, d.Mappings(), where)
					failures++
				}
				require.Equal(t, [][]int{{7, 1, 2, 3}, {4}}, [][]int{append([]int{r.Value}, r.Data...), extra}, where)
				require.Same(t, &data[0], &r.Data[0], where)
			}
			if hit = steps.Load() >= victim; hit {
				require.Positive(t, failures, "the failure of step %d was not reported", victim)
			}
			_ = d.Run(t.Context(), Exit(Pointer(Delete, r)))
			assert.Zero(t, driver.LiveBlocks(), "step %d", victim)
			require.NoError(t, rt.Close())
			assert.EqualValues(t, len(ops), completions.Load())
		}
	}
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
