package construct

import (
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

func newGatedRig(t *testing.T) (*rig, *fakedevice.Gate, *fakedevice.Driver) {
	gate := fakedevice.NewGate(fakedevice.Step.IsTransfer)
	driver := &fakedevice.Driver{Before: gate.Before}
	r := newRig(t, driver)
	t.Cleanup(gate.Open)
	return r, gate, driver
}

// watched reports each pause and the end of an op, from the goroutine that drives it.
type watched struct {
	queue.Op
	after func(paused bool)
}

func (w watched) Advance(lane *queue.Lane) (*queue.Future, error) {
	wait, err := w.Op.Advance(lane)
	w.after(wait != nil)
	return wait, err
}

// submitUntilPaused submits op to a new stream, and returns once it has had to wait.
func (r *rig) submitUntilPaused(op queue.Op) *queue.Future {
	first := make(chan bool, 1)
	var once sync.Once
	done := r.newStream().Submit(watched{op, func(paused bool) { once.Do(func() { first <- paused }) }})
	require.True(r.t, <-first, "the construct did not wait")
	return done
}

func callers() string {
	stack := make([]byte, 1<<16)
	return string(stack[:runtime.Stack(stack, false)])
}

func TestAnAsynchronousTransferReturnsWhileTheGateIsShut(t *testing.T) {
	r, gate, _ := newGatedRig(t)
	data := r.words(4)
	data[3] = 7
	gate.Shut()
	done := r.stream.Submit(r.construct(mapping.EnterData, section(mapping.To, data)))
	assert.Equal(t, "upload", gate.Arrival().Kind)
	assert.True(t, isPending(done))

	gate.Open()
	require.NoError(t, done.Wait())
	assert.Equal(t, data, r.read(r.translate(data), 4))
	assert.EqualValues(t, 1, r.device.Stats().StreamJobs)
}

func TestTheStreamActorRestoresShadowsBeforeTheFutureCompletes(t *testing.T) {
	r, gate, _ := newGatedRig(t)
	record, data := r.words(3), r.words(1)
	r.run(mapping.EnterData, section(mapping.To, record), pointee(record[0:], data), pointee(record[2:], data))
	r.write(r.translate(record[1:]), 42)
	pointer := record[0]

	// The word between the pointers reaches the host only through the restore.
	var restoredBy string
	gate.Shut()
	done := r.stream.Submit(watched{r.construct(mapping.Update, section(mapping.From, record)), func(bool) {
		if restoredBy == "" && record[1] == 42 {
			restoredBy = callers()
		}
	}})
	atCompletion := make(chan []uint64, 1)
	done.OnComplete(func(error) { atCompletion <- slices.Clone(record) })
	gate.Arrival()
	assert.True(t, isPending(done))

	gate.Open()
	assert.Equal(t, []uint64{pointer, 42, pointer}, <-atCompletion)
	assert.Contains(t, restoredBy, "(*streamActor).Receive")
}

func TestRacingUpdatesPassInOrderThroughTheEntryActor(t *testing.T) {
	const racers = 8
	r, gate, driver := newGatedRig(t)
	data := r.words(racers)
	r.run(mapping.EnterData, section(0, data))

	// Update i copies i+1 words, which tells the steps apart. The first holds the
	// turn at the gate, and the others arrive on streams of their own.
	gate.Shut()
	var all []*queue.Future
	for i := range racers {
		all = append(all, r.submitUntilPaused(r.construct(mapping.Update, section(mapping.To, data[:i+1]))))
	}
	assert.EqualValues(t, 8, gate.Arrival().Size)
	assert.EqualValues(t, racers-1, r.device.Stats().OrderedUpdates)
	assert.Empty(t, driver.Steps("upload"))

	gate.Open()
	require.NoError(t, queue.Join(all...).Wait())
	uploads := driver.Steps("upload")
	require.Len(t, uploads, racers)
	for i, step := range uploads {
		assert.EqualValues(t, 8*(i+1), step.Size)
	}

	r.run(mapping.Update, section(mapping.To, data))
	assert.EqualValues(t, racers-1, r.device.Stats().OrderedUpdates, "a quiet entry needs no message")
}

func TestDisjointUpdatesRunTogetherWithoutAMessage(t *testing.T) {
	r, gate, _ := newGatedRig(t)
	data, pointed := r.words(8), r.words(1)
	r.run(mapping.EnterData, section(0, data), pointee(data[7:], pointed))
	update := func(words []uint64) *queue.Future {
		return r.submitUntilPaused(r.construct(mapping.Update, section(mapping.To, words)))
	}
	ordered := func() uint64 { return r.device.Stats().OrderedUpdates }

	gate.Shut() // the actor sees that its updates are apart
	meeting := queue.Join(update(data[:1]), update(data[1:2]), update(data[2:3]))
	gate.Arrival()
	gate.Open()
	require.NoError(t, meeting.Wait())

	gate.Shut()
	all := []*queue.Future{update(data[:2]), update(data[2:4]), update(data[4:6])}
	for range all {
		gate.Arrival()
	}
	assert.EqualValues(t, 2, ordered())
	all = append(all, update(data[6:]))
	assert.EqualValues(t, 3, ordered(), "one that touches an attached pointer is ordered")
	all = append(all, update(data[6:7]))
	assert.EqualValues(t, 4, ordered(), "and so is any that comes after it")
	gate.Open()
	require.NoError(t, queue.Join(all...).Wait())
}

func TestTheEntryActorMakesBriefUpdatesItself(t *testing.T) {
	const racers = 100 // more than it makes in one go
	r := newRig(t, host.New(0))
	data := r.words(racers)
	r.run(mapping.EnterData, section(0, data))
	e := r.device.Table().At(addressOf(data))
	require.True(t, e.TryTurn())

	var all []*queue.Future
	for i := range data {
		data[i] = uint64(i + 1)
		all = append(all, r.submitUntilPaused(r.construct(mapping.Update, section(mapping.To, data[:i+1]))))
	}
	r.device.EndTurn(e)
	assert.Equal(t, data[:10], r.read(r.translate(data), 10), "ending the turn runs the actor")
	require.NoError(t, queue.Join(all...).Wait())
	assert.Equal(t, data, r.read(r.translate(data), racers))
}

func TestALaterMapperWaitsForTheFirstTransferAndSharesItsFailure(t *testing.T) {
	for _, failure := range []error{nil, errors.New("link down")} {
		gate := fakedevice.NewGate(fakedevice.Step.IsTransfer)
		driver := &fakedevice.Driver{Before: func(step fakedevice.Step) error {
			if _ = gate.Before(step); step.IsTransfer() {
				return failure
			}
			return nil
		}}
		r := newRig(t, driver)
		data := r.words(2)
		gate.Shut()
		first := r.submitUntilPaused(r.construct(mapping.EnterData, section(mapping.To, data)))
		second := r.submitUntilPaused(r.construct(mapping.EnterData, section(mapping.To, data[1:])))
		gate.Open()
		require.ErrorIs(t, first.Wait(), failure)
		require.ErrorIs(t, second.Wait(), failure)
		assert.Len(t, driver.Steps("alloc"), 1, "only the winner allocates")
		if failure != nil {
			r.requireNothingMapped()
		}
	}
}

func TestANewMapIsOrderedAfterTheCopyBack(t *testing.T) {
	r, gate, _ := newGatedRig(t)
	data := r.words(4)
	r.run(mapping.EnterData, section(mapping.To, data[:2]))
	r.write(r.translate(data[1:]), 42)

	gate.Shut()
	exit := r.submitUntilPaused(r.construct(mapping.ExitData, section(mapping.From, data[:2])))
	enter := r.submitUntilPaused(r.construct(mapping.EnterData, section(mapping.To, data[1:]))) // an extension, were the first still mapped
	gate.Open()
	require.NoError(t, queue.Join(exit, enter).Wait())
	assert.Equal(t, []uint64{42, 0, 0}, r.read(r.translate(data[1:]), 3))
}

func TestAFailedCopyBackKeepsTheResultsOnTheDevice(t *testing.T) {
	var broken atomic.Bool
	failure := errors.New("link down")
	r := newRig(t, &fakedevice.Driver{Before: func(step fakedevice.Step) error {
		if step.Kind == "download" && broken.Load() {
			return failure
		}
		return nil
	}})
	result, input := r.words(1), r.words(1)
	r.run(mapping.EnterData, section(0, result), section(0, input))
	r.write(r.translate(result), 42)

	broken.Store(true)
	require.ErrorIs(t, r.stream.Run(r.construct(mapping.ExitData, section(mapping.From, result), section(0, input))), failure)
	broken.Store(false)
	r.run(mapping.ExitData, section(mapping.From|mapping.Present, result), section(mapping.Present, input))
	assert.EqualValues(t, 42, result[0])
	r.requireNothingMapped()
}

// Threads map two structs that point at each other, in opposite orders.
func TestOppositeOrdersNeitherDeadlockNorSeeHalfAMapping(t *testing.T) {
	defer yield.SetHook(func(string) { runtime.Gosched() })()
	driver := new(fakedevice.Driver)
	r := newRig(t, driver)
	a, b := r.words(2), r.words(2)
	a[1], b[1] = 1, 2
	orders := [][]mapping.Row{
		{section(mapping.To|mapping.TargetParam, a), pointee(a, b), pointee(b, a)},
		{section(mapping.To|mapping.TargetParam, b), pointee(b, a), pointee(a, b)},
	}
	goRound := fakedevice.Kernel(func(launch *devices.Launch) error {
		at, sum := launch.Args[0], uint64(0)
		for range 2 {
			memory, err := driver.Memory(devices.Addr(at), 16)
			if err != nil {
				return err
			}
			at, sum = binary.NativeEndian.Uint64(memory), sum+binary.NativeEndian.Uint64(memory[8:])
		}
		if at != launch.Args[0] || sum != 3 {
			return errors.New("the kernel saw incomplete data")
		}
		return nil
	})
	var threads sync.WaitGroup
	for i := range 6 {
		stream := r.newStream()
		threads.Go(func() {
			for range 300 {
				assert.NoError(t, stream.Run(r.region(goRound, orders[i%2]...)))
			}
		})
	}
	threads.Wait()
	r.requireNothingMapped()
}
