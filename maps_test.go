package ferry

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errTest = errors.New("test failure")

func open(t testing.TB, options *Options) *Runtime {
	rt, err := Open(options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rt.Close()) })
	return rt
}

func run(t testing.TB, d *Device, ops ...Op) {
	t.Helper()
	for _, op := range ops {
		require.NoError(t, d.Run(t.Context(), op))
	}
}

// with returns a kernel that hands its only argument to f.
func with[T any](f func(T)) *Kernel {
	return Func("test", func(team *Team) error {
		f(Arg[T](team, 0))
		return nil
	})
}

var increment = with(func(x []int) {
	for i := range x {
		x[i]++
	}
})

func requireEmpty(t testing.TB, d *Device) {
	t.Helper()
	require.Empty(t, d.Mappings())
	require.Zero(t, d.Stats().MemoryInUse)
}

func TestCountsDecideWhatMoves(t *testing.T) {
	d, x := open(t, nil).Device(0), []int{1, 2, 3, 4}
	run(t, d, Enter(Slice(To|Hold, x).Named("x")), Enter(Slice(To, x[1:])), Target(increment, Slice(ToFrom, x[2:])))
	assert.Equal(t, []int{1, 2, 3, 4}, x)
	address, mapped := d.Addr(Slice(Alloc, x))
	require.True(t, mapped)
	assert.Equal(t, []Mapping{{Name: "x", Host: uintptr(unsafe.Pointer(&x[0])), Size: 32, Device: address, Refs: 1, Holds: 1}}, d.Mappings())

	x[0] = 10
	run(t, d, Target(increment, Slice(Always|ToFrom, x[:1])), Exit(Slice(Delete, x)))
	assert.Equal(t, []int{11, 2, 3, 4}, x)
	run(t, d, Exit(Slice(From|Hold, x)))
	assert.Equal(t, []int{11, 2, 4, 5}, x)
	assert.Equal(t, Stats{Launches: 2, UploadedBytes: 40, DownloadedBytes: 40}, d.Stats())
	requireEmpty(t, d)
}

func TestEveryKindOfArgumentReachesTheKernel(t *testing.T) {
	type wide struct{ a, b, c int32 }
	d, scratch, out, none := open(t, nil).Device(0), []int{5}, 0, (*int)(nil)
	run(t, d, Target(Func("all", func(team *Team) error {
		assert.Equal(t, []any{int8(-3), 2.5, wide{1, 2, 3}, []int{5}, none, []int(nil), []int{}}, []any{
			Arg[int8](team, 0), Arg[float64](team, 1), Arg[wide](team, 2), Arg[[]int](team, 3),
			Arg[*int](team, 4), Arg[[]int](team, 5), Arg[[]int](team, 6),
		})
		Arg[[]int](team, 3)[0] = 6
		assert.NotSame(t, &out, Arg[*int](team, 7))
		*Arg[*int](team, 7) = 42
		return nil
	}), Value(int8(-3)), Value(2.5), Value(wide{1, 2, 3}), Slice(Private|To, scratch),
		Pointer(To, none), Slice(To, []int(nil)), Slice(To, scratch[:0]), Pointer(From, &out)))
	assert.Equal(t, 42, out)
	assert.Equal(t, []int{5}, scratch)
	requireEmpty(t, d)
}

func TestTeamsShareALoopExactly(t *testing.T) {
	d := open(t, nil).Device(0)
	count := Func("count", func(team *Team) error {
		x := Arg[[]int](team, 0)
		for i := range team.Range(len(x)) {
			x[i] += 1 + 100*team.Count()
		}
		return nil
	})
	for _, teams := range []int{1, 3, 16} {
		for _, n := range []int{1, 5, 1000} {
			x := make([]int, n)
			run(t, d, Target(count, Slice(ToFrom, x)).Teams(teams))
			assert.Equal(t, slices.Repeat([]int{1 + 100*teams}, n), x)
		}
	}
}

func TestAStridedUpdateMovesOnlyItsRuns(t *testing.T) {
	d, m := open(t, nil).Device(0), make([]int, 9)
	run(t, d, Enter(Slice(To, m)), Target(increment, Slice(Present, m)), Update(Strided(From, m[1:], 1, 3)))
	assert.Equal(t, []int{0, 1, 0, 0, 1, 0, 0, 1, 0}, m)
	run(t, d, Update(Strided(To, m, 2, 4)), Exit(Slice(From, m)))
	assert.Equal(t, []int{0, 1, 1, 1, 1, 0, 1, 1, 0}, m)
}

func TestDataReleasesHoweverItsBodyEnds(t *testing.T) {
	d := open(t, nil).Device(0)
	for _, ending := range []func() error{func() error { return errTest }, func() error { panic(errTest) }} {
		x := []int{1}
		region := Data(func(ctx context.Context) error {
			return errors.Join(d.Run(ctx, Target(increment, Slice(Present, x))), ending())
		}, Slice(ToFrom, x))
		require.ErrorIs(t, d.Run(t.Context(), region), errTest)
		require.ErrorIs(t, d.Submit(t.Context(), region).Wait(t.Context()), errTest)
		assert.Equal(t, []int{1}, x)
		requireEmpty(t, d)
	}
}

func TestMistakesAreNamedAndChangeNothing(t *testing.T) {
	rt := open(t, nil)
	d, x := rt.Device(0), make([]int, 8)
	elsewhere, err := NewBuffer[int](rt.Device(1), 1)
	require.NoError(t, err)
	run(t, d, Enter(Slice(To, x[:4]).Named("head")))
	for want, op := range map[string]Op{
		"map tail at":                           Enter(Slice(To, []int{1}), Slice(To, x[2:]).Named("tail")),
		"already mapped: head":                  Target(increment, Slice(To, x)),
		"required to be present":                Exit(Slice(Release, x[:4]), Slice(Present, x[4:])),
		"argument 1: the Map is empty":          Enter(Slice(To, x[:1]), Map{}),
		"does not take the map type Delete":     Enter(Slice(To|Delete, x)),
		"To or From, not both":                  Update(Slice(ToFrom, x)),
		"only Update takes Strided":             Enter(Strided(To, x, 1, 2)),
		"width 3 and stride 2":                  Update(Strided(To, x, 3, 2)),
		"only Target takes a Value":             Enter(Value(1)),
		"string cannot be mapped by value":      Target(increment, Value("text")),
		"only To goes with Private":             Target(increment, Slice(Private|From, x)),
		"the kernel is nil":                     Target(nil),
		"the teams, the threads or the":         Target(increment).Teams(-1),
		"argument 0 is a []uint8, not a []int":  Target(increment, Slice(To, []byte{1})),
		"argument 0 of a kernel that has 0":     Target(increment),
		"the buffer is on another device":       Target(increment, elsewhere.Arg()),
		"the lengths differ: 1 and 8":           Upload(elsewhere, x),
		"has been freed, or was never allocate": Download(nil, Buffer[int]{}),
	} {
		require.ErrorContains(t, d.Run(t.Context(), op), want)
		require.ErrorContains(t, d.Submit(t.Context(), op).Wait(t.Context()), want)
	}
	run(t, d, Exit(Slice(Release, x[:4])))
	requireEmpty(t, d)

	_, err = NewBuffer[[1 << 20]byte](d, 1<<30)
	require.ErrorIs(t, err, ErrOutOfMemory)
	_, err = NewBuffer[*int](d, 1)
	require.ErrorIs(t, err, ErrUnmappable)
	_, err = Open(&Options{MaxQueued: -1})
	require.ErrorContains(t, err, "MaxQueued")
}

func TestBuffersCopyAcrossDriversInPieces(t *testing.T) {
	const n = offload.RelaySize/8*2 + 5
	fake := new(fakedevice.Driver)
	rt := open(t, &Options{Drivers: []devices.Driver{fake, new(fakedevice.Driver)}})
	a, errA := NewBuffer[int](rt.Device(0), n+1)
	b, errB := NewBuffer[int](rt.Device(1), n)
	require.NoError(t, errors.Join(errA, errB))
	in, out := make([]int, n+1), make([]int, n)
	for i := range in {
		in[i] = i
	}
	var last *Future
	for _, op := range []Op{Upload(a, in), Copy(b, a.Slice(1, n+1)), Copy(b.Slice(0, 1), b.Slice(9, 10)), Download(out, b), Free(a)} {
		last = rt.Device(0).Submit(t.Context(), op, last)
	}
	require.NoError(t, last.Wait(t.Context()))
	assert.True(t, out[0] == 10 && slices.Equal(in[2:], out[1:]))
	assert.Zero(t, fake.LiveBlocks())
	require.ErrorContains(t, rt.Device(0).Run(t.Context(), Free(a)), "freed")
}

func TestAnAssociationOutlastsExitsAndHoldsItsBuffer(t *testing.T) {
	d, x := open(t, nil).Device(0), []int{1, 2}
	b, err := NewBuffer[int](d, 3)
	require.NoError(t, err)
	tail := b.Slice(1, 3)
	run(t, d, Upload(b, []int{7, 8, 9}), Associate(x, tail), Associate(x, tail), Target(increment, Slice(ToFrom, x)), Exit(Slice(Delete, x)))
	assert.Equal(t, []int{1, 2}, x)
	require.ErrorContains(t, d.Run(t.Context(), Free(b)), "associated")
	run(t, d, Update(Slice(From, x)), Disassociate(x, tail), Free(b))
	assert.Equal(t, []int{9, 10}, x)
	requireEmpty(t, d)
}

func TestABufferOutlastsAKernelThatBeganBeforeItsDisassociation(t *testing.T) {
	d, x := open(t, nil).Device(0), []int{1}
	b, err := NewBuffer[int](d, 1)
	require.NoError(t, err)
	run(t, d, Associate(x, b))
	running, proceed := make(chan bool), make(chan bool)
	kernel := d.Submit(t.Context(), Target(Func("slow", func(*Team) error { running <- true; <-proceed; return nil }), Slice(ToFrom, x)))
	<-running
	run(t, d, Disassociate(x, b))
	assert.ErrorContains(t, d.Run(t.Context(), Free(b)), "in use")
	close(proceed)
	require.NoError(t, kernel.Wait(t.Context()))
	run(t, d, Free(b))
	requireEmpty(t, d)
}

func TestWhatWasMappedIsNotKeptAlive(t *testing.T) {
	d := open(t, nil).Device(0)
	for name, use := range map[string]func(m Map) []Op{
		"borrowed": func(m Map) []Op { return []Op{Enter(m), Target(increment, m), Exit(m)} },
		"once":     func(m Map) []Op { return []Op{Target(increment, m)} },
		"again":    func(m Map) []Op { return slices.Repeat([]Op{Target(increment, m), Enter(m), Exit(m)}, 3) },
	} {
		data := make([]int, 1000)
		reference := weak.Make(&data[0])
		run(t, d, use(Slice(ToFrom, data))...)
		runtime.GC()
		assert.Nil(t, reference.Value(), name)
	}
}

func TestARunningRegionCountsAmongTheReferences(t *testing.T) {
	d, data := open(t, nil).Device(0), []int{1}
	run(t, d, Enter(Slice(To, data)), Target(with(func(onDevice []int) {
		assert.Equal(t, 2, d.Mappings()[0].Refs)
		run(t, d, Exit(Slice(From, data)))
		assert.Equal(t, 1, d.Mappings()[0].Refs)
		onDevice[0] = 2
	}), Slice(ToFrom, data)))
	assert.Equal(t, []int{2}, data, "the region had the last reference")
	requireEmpty(t, d)
}

func TestVariablesThatShareAnAddressKeepTheirNames(t *testing.T) {
	d, data := open(t, nil).Device(0), []int{1}
	for _, name := range []string{"a", "a", "a", "b", "a"} {
		run(t, d, Target(with(func([]int) { assert.Equal(t, name, d.Mappings()[0].Name) }), Slice(To, data).Named(name)))
	}
}

func TestUnifiedMemoryMovesNothingUnlessClose(t *testing.T) {
	var log bytes.Buffer
	d := open(t, &Options{UnifiedMemory: true, Logger: slog.New(slog.NewTextHandler(&log, nil))}).Device(0)
	shared, near := []int{1, 2}, []int{1}
	run(t, d, Enter(Slice(To, shared[:1])), Target(increment, Slice(To, shared)), Target(increment, Slice(To|Close, near)))
	assert.Equal(t, []int{2, 3}, shared)
	assert.Equal(t, []int{1}, near)
	assert.True(t, d.Mappings()[0].Shared)
	assert.EqualValues(t, 8, d.Stats().UploadedBytes)
	assert.Contains(t, log.String(), "overlaps mapped storage")
}

func TestAMappingKeepsItsDataAliveUntilClose(t *testing.T) {
	rt, other := open(t, nil), open(t, nil)
	data := new([1000]int)
	reference := weak.Make(data)
	run(t, rt.Device(0), Enter(Pointer(To, data)))
	assert.Empty(t, other.Device(0).Mappings(), "runtimes share nothing")
	runtime.GC()
	require.NotNil(t, reference.Value())

	require.NoError(t, rt.Close())
	runtime.GC()
	assert.Nil(t, reference.Value())
	require.ErrorIs(t, rt.Device(0).Run(t.Context(), Enter()), ErrClosed)
	require.ErrorIs(t, rt.Device(1).Submit(t.Context(), Enter()).Wait(t.Context()), ErrClosed)
}

func TestCloseWaitsForWorkAndLeavesNothing(t *testing.T) {
	fake := new(fakedevice.Driver)
	before := goleak.IgnoreCurrent()
	rt := open(t, &Options{Drivers: []devices.Driver{fake}})
	var ran atomic.Int32
	for range 100 {
		rt.Device(0).Submit(t.Context(), Enter(Slice(To, make([]int, 10))))
		rt.Device(0).Submit(t.Context(), Call(func(context.Context) error { ran.Add(1); return nil }))
	}
	require.NoError(t, rt.Close())
	assert.EqualValues(t, 100, ran.Load())
	assert.Len(t, fake.Steps("upload"), 100)
	assert.Zero(t, fake.LiveBlocks())
	goleak.VerifyNone(t, before)
}

func TestABlockingRegionOverPresentDataAllocatesNothing(t *testing.T) {
	d, x, ctx := open(t, nil).Device(0), make([]int, 64), t.Context()
	run(t, d, Enter(Slice(To, x)))
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		if err := d.Run(ctx, Target(increment, Slice(ToFrom, x), Value(1.5))); err != nil {
			t.Fatal(err)
		}
	}))
}

func TestSteadyChurnAllocatesNothing(t *testing.T) {
	d, x, ctx := open(t, nil).Device(0), make([]int, 64), t.Context()
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		if err := d.Run(ctx, Target(increment, Slice(ToFrom, x))); err != nil {
			t.Fatal(err)
		}
	}))
	assert.Equal(t, 101, x[0])
}
