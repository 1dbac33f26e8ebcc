package construct

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// An inspector keeps the transfers that have ended.
type inspector struct {
	open, mostOpen int
	transfers      []*event.Event
}

func (o *inspector) Observe(e *event.Event) func() {
	o.open++
	o.mostOpen = max(o.mostOpen, o.open)
	return func() {
		if o.open--; e.Kind == event.Upload || e.Kind == event.Download {
			o.transfers = append(o.transfers, e)
		}
	}
}

type timer struct{ inspector }

func (*timer) OnlyTimes() {}

func TestOnlyATimerLetsTransfersShareAWait(t *testing.T) {
	for _, isInspected := range []bool{false, true} {
		driver, timer := new(fakedevice.Driver), new(timer)
		r := newRig(t, driver)
		d := r.region(func(*devices.Launch) error { return nil }, section(toFrom, r.words(1)), section(toFrom, r.words(2)), section(toFrom, r.words(3)))
		if d.Site = (&event.Site{Observers: []event.Observer{timer}}); isInspected {
			d.Site.Observers = append(d.Site.Observers, new(inspector))
		}
		require.NoError(t, r.stream.Run(d))
		assert.Len(t, timer.transfers, 6)
		assert.Equal(t, map[bool]int{false: 3, true: 7}[isInspected], len(driver.Steps("record")))
		assert.Equal(t, map[bool]int{false: 4, true: 2}[isInspected], timer.mostOpen, "the directive, and its transfers")
	}
}

func TestATimedTransferEndsAfterItsWorkAndWithItsOutcome(t *testing.T) {
	gate, broken, timer := fakedevice.NewGate(fakedevice.Step.IsTransfer), errors.New("broken"), new(timer)
	r := newRig(t, &fakedevice.Driver{Before: func(step fakedevice.Step) error {
		if _ = gate.Before(step); step.IsTransfer() {
			assert.Empty(t, timer.transfers)
			return broken
		}
		return nil
	}})
	d := r.construct(mapping.EnterData, section(mapping.To, r.words(1)))
	d.Site = &event.Site{Observers: []event.Observer{timer}}
	gate.Shut()
	done := r.stream.Submit(d)
	gate.Arrival()
	gate.Open()
	require.ErrorIs(t, done.Wait(), broken)
	require.Len(t, timer.transfers, 1)
	assert.ErrorIs(t, timer.transfers[0].Err, broken)
	assert.Zero(t, timer.open)
}
