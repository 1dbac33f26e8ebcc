package ferry

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

func registered[T any](t testing.TB, rt *Runtime, s []T) *Handle {
	t.Helper()
	h, err := Register(rt, s)
	require.NoError(t, err)
	return h
}

// validity returns the places that have a handle's value, with -1 for the host.
func validity(h *Handle) []int {
	onHost, devices := h.ValidOn()
	if onHost {
		return append([]int{-1}, devices...)
	}
	return devices
}

// traffic returns a device's bytes from the host, to the host and from peers.
func traffic(d *Device) [3]uint64 {
	s := d.Stats()
	return [3]uint64{s.UploadedBytes, s.DownloadedBytes, s.PeerBytes}
}

var noKernel = Func("nothing", func(*Team) error { return nil })

func TestDataFollowsItsTasksAndMovesOnlyWhenItMust(t *testing.T) {
	rt, x := open(t, nil), []int{1, 2}
	d, h := rt.Devices(), registered(t, rt, x)
	run(t, d[0], Target(increment, h.ReadWrite()), Target(increment, h.ReadWrite()))
	assert.Equal(t, []int{0}, validity(h))
	assert.Equal(t, [3]uint64{16, 0, 0}, traffic(d[0]))

	run(t, d[1], Target(with(func(x []int) { assert.Equal(t, []int{3, 4}, x) }), h.Read()))
	run(t, d[2], Prefetch(h), Target(noKernel, h.Read()))
	assert.Equal(t, []int{0, 1, 2}, validity(h))
	assert.Equal(t, [3]uint64{0, 0, 16}, traffic(d[2]))
	assert.Equal(t, []int{1, 2}, x)

	run(t, d[3], Target(with(func(x []int) { x[0], x[1] = 7, 8 }), h.Write()))
	assert.Equal(t, []int{3}, validity(h))
	assert.Zero(t, traffic(d[3]), "what is only written is not fetched")

	run(t, d[0], Acquire(nil, h.Read()))
	assert.Equal(t, []int{-1, 3}, validity(h))
	run(t, d[0], Acquire(func(context.Context) error { x[0]++; return nil }, h.ReadWrite()))
	assert.Equal(t, []int{-1}, validity(h))

	run(t, d[3], Target(increment, h.ReadWrite(), h.Read()), Unregister(h))
	assert.Equal(t, []int{9, 9}, x)
	for _, device := range d {
		requireEmpty(t, device)
	}
	for _, op := range []Op{Target(noKernel, h.Read()), Acquire(nil, h.Read()), Prefetch(h), Unregister(h)} {
		assert.ErrorContains(t, rt.Run(t.Context(), op), "has been unregistered")
	}
}

func TestCloseBringsRegisteredDataHome(t *testing.T) {
	for _, unified := range []bool{false, true} {
		rt, x, n := open(t, &Options{UnifiedMemory: unified}), []int{1}, 5
		number, err := RegisterPointer(rt, &n)
		require.NoError(t, err)
		rt.Submit(t.Context(), Target(increment, registered(t, rt, x).ReadWrite()))
		rt.Submit(t.Context(), Target(with(func(n *int) { *n *= 2 }), number.ReadWrite()))
		rt.Submit(t.Context(), Target(with(func(x []int) { assert.Empty(t, x) }), registered(t, rt, []int{}).ReadWrite()))
		require.NoError(t, rt.Close())
		assert.Equal(t, []int{2, 10}, []int{x[0], n})
		assert.Equal(t, unified, traffic(rt.Device(0)) == [3]uint64{})
		_, err = Register(rt, x)
		assert.ErrorIs(t, err, ErrClosed)
	}
}

func TestOneOperationCanNameVeryManyHandles(t *testing.T) {
	x := make([]int, 20_000)
	rt := open(t, &Options{Budgets: []uint64{0, uint64(8 * len(x)), 0, 0}})
	var handles []*Handle
	for i := range x {
		handles = append(handles, registered(t, rt, x[i:i+1]))
	}
	twice := slices.Concat(handles, handles)
	run(t, rt.Device(1), Prefetch(twice...), Target(increment, handles[len(x)-1].ReadWrite()))
	assert.EqualValues(t, 8*len(x), rt.Device(1).Stats().UploadedBytes)
	require.NoError(t, rt.Run(t.Context(), Unregister(twice...)))
	assert.Equal(t, 1, x[len(x)-1])
	requireEmpty(t, rt.Device(1))
}

func TestReadersJoinATransferThatIsOnItsWay(t *testing.T) {
	gate := fakedevice.NewGate(fakedevice.Step.IsTransfer)
	driver := &fakedevice.Driver{Before: gate.Before}
	rt, kernel := open(t, &Options{Drivers: []devices.Driver{driver}}), NewImage(nil).Kernel("k")
	h := registered(t, rt, []int{1})
	gate.Shut()
	defer gate.Open()
	rt.Submit(t.Context(), Prefetch(h))
	gate.Arrival()
	for range 5 {
		rt.Submit(t.Context(), Target(kernel, h.Read()))
	}
	eventually(t, func() bool { return rt.Device(0).Stats().Queued == 0 })
	assert.Empty(t, driver.Steps("launch"))
	gate.Open()
	require.NoError(t, rt.Wait(t.Context()))
	assert.Len(t, driver.Steps("upload"), 1)
	assert.Len(t, driver.Steps("launch"), 5)
}

func TestMisusedHandlesAreRefusedWithTheCause(t *testing.T) {
	rt, x := open(t, nil), make([]int, 4)
	h, foreign := registered(t, rt, x[:3]), registered(t, open(t, nil), []int{1})
	_, err := Register(rt, x[2:])
	require.ErrorIs(t, err, ErrOverlap)
	_, err = RegisterPointer(rt, &struct{ Part []int }{x[1:2]})
	require.ErrorIs(t, err, ErrOverlap)
	_, err = RegisterPointer(rt, &struct{ Table map[int]int }{})
	require.ErrorIs(t, err, ErrUnmappable)
	_, err = RegisterPointer[int](rt, nil)
	require.ErrorContains(t, err, "nil")
	registered(t, rt, x[3:])

	for cause, op := range map[string]Op{
		"not registered with this runtime": Target(noKernel, foreign.Read()),
		"argument 1: the Handle was not":   Prefetch(h, nil),
		"only Target takes":                Enter(h.Read()),
		"does not come from a Handle":      Acquire(nil, Slice(To, x)),
		"can only read":                    Acquire(nil, h.Write()),
		"must be given by its Handle":      Target(noKernel, Slice(To, x[1:2])),
		"or be mapped within Acquire":      Enter(Pointer(To, &struct{ Part []int }{x[:1]})),
	} {
		assert.ErrorContains(t, rt.Run(t.Context(), op), cause)
		assert.ErrorContains(t, rt.Submit(t.Context(), op).Wait(t.Context()), cause)
	}
	run(t, rt.Device(0), Acquire(func(ctx context.Context) error { return rt.Run(ctx, Target(increment, Slice(ToFrom, x[:3]))) }, h.ReadWrite()))
	run(t, rt.Device(0), Unregister(h), Target(increment, Slice(ToFrom, x[:2])))
	assert.Equal(t, []int{2, 2, 1, 0}, x)
}

func TestUnregisterCleansUpAfterAFailureAndReportsIt(t *testing.T) {
	rt, x := open(t, nil), []int{1}
	h := registered(t, rt, x)
	rt.Submit(t.Context(), Target(with(func(x []int) { x[0]++; panic(errTest) }), h.ReadWrite()))
	rt.Submit(t.Context(), Target(increment, h.ReadWrite()))
	require.ErrorIs(t, rt.Run(t.Context(), Unregister(h)), errTest)
	assert.Equal(t, []int{2}, x)
	requireEmpty(t, rt.Device(0))
}

func TestAFaultOfTheDeviceLeavesAnotherCopyValid(t *testing.T) {
	driver := &fakedevice.Driver{Before: func(step fakedevice.Step) error { return map[string]error{"launch": errTest}[step.Kind] }}
	rt := open(t, &Options{Drivers: []devices.Driver{driver}})
	h := registered(t, rt, []int{1})
	require.ErrorIs(t, rt.Run(t.Context(), Target(NewImage(nil).Kernel("k"), h.ReadWrite())), errTest)
	assert.Equal(t, []int{-1}, validity(h))
}

type branch struct {
	Value       int
	Label       string
	Left, Right *branch
	Weights     []int16
}

func grow(depth int) *branch {
	if depth == 0 {
		return nil
	}
	return &branch{1, "node", grow(depth - 1), grow(depth - 1), []int16{1, 2, 3}}
}

func (b *branch) each(visit func(*branch)) {
	if b != nil {
		visit(b)
		b.Left.each(visit)
		b.Right.each(visit)
	}
}

func TestADeepStructureIsWalkedOnlyWhenTheHostHasWrittenIt(t *testing.T) {
	type counted struct{ Root *branch }
	var walks atomic.Int32
	rt := open(t, &Options{Mappers: []Mapper{NewMapper(func(c *counted) []Map { walks.Add(1); return []Map{Pointer(ToFrom, c.Root)} })}})
	tree := &counted{grow(6)}
	left := tree.Root.Left
	tree.Root.Right.Weights = left.Weights[1:] // shared, and from the middle
	h, err := RegisterPointer(rt, tree)
	require.NoError(t, err)
	step := Target(with(func(c *counted) {
		c.Root.each(func(b *branch) { b.Value += len(b.Label) })
		c.Root.Right.Weights[0]++
	}), h.ReadWrite())
	for i := range 8 {
		run(t, rt.Device(i/2), step)
	}
	assert.EqualValues(t, 1, walks.Load())

	run(t, rt.Device(0), Acquire(func(context.Context) error {
		tree.Root.each(func(b *branch) { assert.Equal(t, 33, b.Value) })
		assert.Same(t, left, tree.Root.Left)
		assert.Equal(t, []int16{1, 10, 3}, left.Weights)
		tree.Root.Left = grow(8)
		return nil
	}, h.ReadWrite()), step, Unregister(h))
	assert.Equal(t, []int{5, 37, 33}, []int{tree.Root.Left.Left.Value, tree.Root.Value, left.Value})
	assert.EqualValues(t, 2, walks.Load())
}

func TestARegisteredTimeKeepsItsZone(t *testing.T) {
	type stamp struct {
		When time.Time
		Hour int
	}
	rt, noon := open(t, nil), []stamp{{When: time.Date(2020, 1, 1, 12, 0, 0, 0, time.FixedZone("east", 3600))}}
	h, sameZone := registered(t, rt, noon), registered(t, rt, slices.Clone(noon))
	run(t, rt.Device(0), Target(with(func(s []stamp) { s[0].Hour = s[0].When.Hour() }), h.ReadWrite()), Unregister(h, sameZone))
	assert.Equal(t, []any{12, "12:00 east"}, []any{noon[0].Hour, noon[0].When.Format("15:04 MST")})
}

func TestAStructureThatTheHostHasBrokenCanBeMended(t *testing.T) {
	rt, taken, b := open(t, nil), []int16{1}, grow(1)
	registered(t, rt, taken)
	h, err := RegisterPointer(rt, b)
	require.NoError(t, err)
	pointAt := func(weights []int16) Op {
		return Acquire(func(context.Context) error { b.Weights = weights; return nil }, h.ReadWrite())
	}
	require.ErrorIs(t, rt.Run(t.Context(), pointAt(taken)), ErrOverlap)
	require.ErrorIs(t, rt.Run(t.Context(), Target(noKernel, h.Read())), ErrOverlap)
	run(t, rt.Device(0), pointAt([]int16{4}), Target(with(func(b *branch) { b.Weights[0]++ }), h.ReadWrite()), Unregister(h))
	assert.Equal(t, []int16{5}, b.Weights)
}

// Each call of a driver fails in turn, while two tiles pass through room for one on each of two devices.
func TestNoFaultOfADriverLosesRegisteredData(t *testing.T) {
	for victim, isHit := int64(1), true; isHit; victim++ {
		var steps atomic.Int64
		var isOver atomic.Bool
		fail := func(step fakedevice.Step) error {
			if step.Kind != "launch" && step.Kind != "open" && step.Kind != "load" && !isOver.Load() && steps.Add(1) == victim {
				return errTest
			}
			return nil
		}
		fakes := []*fakedevice.Driver{{Before: fail}, {Before: fail}}
		rt := open(t, &Options{Drivers: []devices.Driver{fakeRunner{fakes[0], addOne}, fakeRunner{fakes[1], addOne}}, Budgets: []uint64{8, 8}})
		tiles, kernel := []uint64{0, 0}, NewImage(nil).Kernel("k")
		handles := []*Handle{registered(t, rt, tiles[:1]), registered(t, rt, tiles[1:])}
		var least, most [2]uint64
		for i := range 8 {
			launches := len(fakes[i/2%2].Steps("launch"))
			err := rt.Device(i/2%2).Submit(t.Context(), Target(kernel, handles[i%2].ReadWrite())).Wait(t.Context())
			require.True(t, err == nil || errors.Is(err, errTest), "step %d: %v", victim, err)
			if most[i%2] += uint64(len(fakes[i/2%2].Steps("launch")) - launches); err == nil {
				least[i%2]++
			}
		}
		isOver.Store(true)
		isHit = steps.Load() >= victim
		run(t, rt.Device(0), Unregister(handles...))
		require.True(t, slices.Equal(tiles, least[:]) || slices.Equal(tiles, most[:]), "step %d: %v", victim, tiles)
		require.GreaterOrEqual(t, least[0]+least[1], uint64(7), "step %d", victim)
		require.Zero(t, fakes[0].LiveBlocks()+fakes[1].LiveBlocks(), "step %d", victim)
	}
}
