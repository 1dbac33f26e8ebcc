package construct

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/mapping"
)

func TestADeviceAddressThatEqualsTheHostsIsStillACopy(t *testing.T) {
	for _, unified := range []bool{false, true} {
		driver := new(fakedevice.Driver)
		r := newRig(t, driver)
		data := r.words(8)
		data[0], r.unified, driver.NextAddr = 1, unified, devices.Addr(addressOf(data))

		r.run(mapping.EnterData, section(mapping.To|mapping.Close, data))
		require.EqualValues(t, addressOf(data), r.translate(data))
		assert.EqualValues(t, 1, r.read(r.translate(data), 1)[0])
		r.write(r.translate(data), 2)
		assert.EqualValues(t, 1, data[0])

		r.run(mapping.ExitData, section(mapping.From, data))
		assert.EqualValues(t, 2, data[0])
		assert.Zero(t, driver.LiveBlocks())
	}
}

func TestATransferVisitsOnlyTheShadowsInItsRange(t *testing.T) {
	const records = 10000 // of a value and a pointer
	r := newRig(t, host.New(0))
	array, data, plain := r.words(2*records), r.words(1), r.words(64)
	items := []mapping.Row{section(mapping.To, array), section(mapping.To, plain)}
	for i := range records {
		items = append(items, pointee(array[2*i+1:], data))
	}
	r.run(mapping.EnterData, items...)

	visited := func(item mapping.Row) uint64 {
		before := r.device.Stats().ShadowsVisited
		r.run(mapping.Update, item)
		return r.device.Stats().ShadowsVisited - before
	}
	for _, direction := range []mapping.Type{mapping.To, mapping.From} {
		small := section(direction, array[5000:5001])
		small.Size = 4
		assert.Zero(t, visited(small), "smaller than a pointer")
		assert.Zero(t, visited(section(direction, array[5000:5001])), "between two pointers")
		assert.Zero(t, visited(section(direction, plain)), "an entry without attachments")
		for _, k := range []int{1, 37, 4000} {
			assert.EqualValues(t, k, visited(section(direction, array[5000:5000+2*k])))
		}
	}
}

func TestAFailedAllocationNamesTheSizeAndLeavesNothing(t *testing.T) {
	r := newRig(t, host.New(0))
	data := r.words(1)
	huge := mapping.Row{Base: 1 << 50, Begin: 1 << 50, Size: 1 << 48}
	err := r.stream.Run(r.construct(mapping.EnterData, section(mapping.To, data), huge))
	require.ErrorIs(t, err, devices.ErrOutOfMemory)
	require.ErrorContains(t, err, "(281474976710656 bytes)")
	r.requireNothingMapped()
}

func TestAKernelsPanicFailsItsRegionAndCopiesNothingBack(t *testing.T) {
	r := newRig(t, host.New(0))
	data := r.words(1)
	c := r.region(func(*devices.Launch) error { panic("boom") }, section(mapping.From, data))
	require.ErrorContains(t, r.stream.Run(c), "run kernel test: panic: boom")
	assert.Zero(t, data[0])
	r.requireNothingMapped()
}

func TestARegionOverPresentDataAllocatesNothing(t *testing.T) {
	r := newRig(t, host.New(0))
	item := section(mapping.To|mapping.From|mapping.TargetParam, r.words(8))
	r.run(mapping.EnterData, item)
	rows := []mapping.Row{item}
	c := r.region(func(*devices.Launch) error { return nil })
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		c.prepare(mapping.Region, rows, nil)
		if err := r.stream.Run(c); err != nil {
			t.Fatal(err)
		}
	}))
}
