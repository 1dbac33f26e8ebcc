package construct

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/mapping"
)

func TestARegionThatWaitsOnceHoldsUpNobodyAndLosesNothing(t *testing.T) {
	r := newRig(t, new(fakedevice.Driver))
	data, running, proceed := r.words(2), make(chan bool), make(chan bool)
	region := r.newStream().Submit(r.region(func(*devices.Launch) error {
		running <- true
		<-proceed
		return nil
	}, section(mapping.To|mapping.From, data)))

	<-running
	r.run(mapping.EnterData, section(mapping.To, data)) // returns while the kernel runs
	r.write(r.translate(data), 42)
	close(proceed)
	require.NoError(t, region.Wait())
	assert.Zero(t, data[0], "the region's release was not the last")
	r.run(mapping.ExitData, section(mapping.From, data))
	assert.EqualValues(t, 42, data[0])
	r.requireNothingMapped()
}

func TestWhatWasPrefetchedIsDroppedOnceAnotherHasUsedTheEntry(t *testing.T) {
	gate := fakedevice.NewGate(func(s fakedevice.Step) bool { return s.Kind == "download" && s.Size == 8 })
	r := newRig(t, &fakedevice.Driver{Before: gate.Before})
	data, later := r.words(2), r.words(1)
	gate.Shut()
	region := r.newStream().Submit(r.region(func(*devices.Launch) error { return nil },
		section(mapping.To|mapping.From, data), section(mapping.To|mapping.From, later)))
	gate.Arrival() // data has been fetched
	r.write(r.translate(data), 42)
	gate.Open()
	require.NoError(t, region.Wait())
	assert.EqualValues(t, 42, data[0])
}

func TestARegionThatWaitsOnceBlamesTheStepThatFailed(t *testing.T) {
	for kind, want := range map[string]string{"upload": "copy to the device: link down", "launch": "run kernel test: link down"} {
		r := newRig(t, &fakedevice.Driver{Before: func(step fakedevice.Step) error {
			if step.Kind == kind {
				return errors.New("link down")
			}
			return nil
		}})
		data := r.words(1)
		require.EqualError(t, r.stream.Run(r.region(func(*devices.Launch) error { return nil }, section(mapping.To|mapping.From, data))), want)
		assert.Zero(t, data[0])
		r.requireNothingMapped()
	}
}
