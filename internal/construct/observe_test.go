package construct

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// A timer keeps the events that have ended, and counts the ends of transfers.
type timer struct {
	open, ended []event.Event
	batches     int
}

func (o *timer) Observe(e *event.Event) func() {
	o.Start(e)
	return func() { o.Stop(e.Site, e.Err) }
}

func (o *timer) Start(e *event.Event) { o.open = append(o.open, *e) }

func (o *timer) Stop(_ *event.Site, err error) {
	first := len(o.open) - 1
	if isTransfer(o.open[first]) {
		first = slices.IndexFunc(o.open, isTransfer)
		o.batches++
	}
	for _, e := range o.open[first:] {
		e.Err = err
		o.ended = append(o.ended, e)
	}
	o.open = o.open[:first]
}

func isTransfer(e event.Event) bool { return e.Kind == event.Upload || e.Kind == event.Download }

func (o *timer) transfers() []event.Event {
	return slices.DeleteFunc(slices.Clone(o.ended), func(e event.Event) bool { return !isTransfer(e) })
}

func TestOnlyATimerLetsTransfersShareAWait(t *testing.T) {
	for _, isInspected := range []bool{false, true} {
		driver, seen := new(fakedevice.Driver), new(timer)
		r := newRig(t, driver)
		d := r.region(func(*devices.Launch) error { return nil }, section(toFrom, r.words(1)), section(toFrom, r.words(2)), section(toFrom, r.words(3)))
		if d.Site = (&event.Site{Observers: []event.Observer{seen}}); isInspected {
			d.Site.Observers = append(d.Site.Observers, struct{ event.Observer }{new(timer)})
		}
		require.NoError(t, r.stream.Run(d))
		assert.Len(t, seen.transfers(), 6)
		assert.Len(t, driver.Steps("record"), map[bool]int{false: 3, true: 7}[isInspected])
		assert.Equal(t, map[bool]int{false: 2, true: 6}[isInspected], seen.batches)
	}
}

func TestATimedTransferEndsAfterItsWorkAndWithItsOutcome(t *testing.T) {
	gate, broken, seen := fakedevice.NewGate(fakedevice.Step.IsTransfer), errors.New("broken"), new(timer)
	r := newRig(t, &fakedevice.Driver{Before: func(step fakedevice.Step) error {
		if _ = gate.Before(step); step.IsTransfer() {
			assert.Empty(t, seen.transfers())
			return broken
		}
		return nil
	}})
	d := r.construct(mapping.EnterData, section(mapping.To, r.words(1)))
	d.Site = &event.Site{Observers: []event.Observer{seen}}
	gate.Shut()
	done := r.stream.Submit(d)
	gate.Arrival()
	gate.Open()
	require.ErrorIs(t, done.Wait(), broken)
	require.Len(t, seen.transfers(), 1)
	assert.ErrorIs(t, seen.transfers()[0].Err, broken)
	assert.Empty(t, seen.open)
}

// assertSaw compares the events of one directive with what the device has counted.
func (o *timer) assertSaw(t testing.TB, before, after actors.Stats) {
	assert.Empty(t, o.open)
	kinds := map[event.Kind]uint64{}
	for _, e := range o.ended {
		kinds[e.Kind]++
	}
	assert.EqualValues(t, 1, kinds[event.Directive])
	assert.Equal(t, after.AllocatedBytes > before.AllocatedBytes, kinds[event.Allocate] > 0)
	assert.Equal(t, after.FreedBytes > before.FreedBytes, kinds[event.Free] > 0)
	assert.Equal(t, after.DownloadedBytes > before.DownloadedBytes, kinds[event.Download] > 0)
}
