package offload

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

var errInjected = errors.New("injected")

// A rig is a registry with one asynchronous device, and is that device's platform.
type rig struct {
	Registry
	driver   *fakedevice.Driver
	failing  atomic.Value // the kind of the driver's steps that fail
	observe  func(*event.Event)
	warnings []error
}

func (*rig) Takes([]byte) bool                     { return true }
func (*rig) Fit([]byte, devices.Info) (int, error) { return 1, nil }
func (*rig) UnloadsAtExit([]byte) bool             { return false }
func (r *rig) Drivers() ([]devices.Driver, error)  { return []devices.Driver{r.driver}, nil }

func (*rig) Load(driver devices.Driver, image *platform.Image) (devices.Image, error) {
	return driver.Load(image.Bytes)
}

func (r *rig) Observe(e *event.Event) func() {
	r.observe(e)
	return func() { r.observe(e) }
}

func newRig(t *testing.T) *rig {
	r := &rig{observe: func(*event.Event) {}}
	r.driver = &fakedevice.Driver{Before: func(step fakedevice.Step) error {
		if r.failing.Load() == step.Kind {
			return errInjected
		}
		return nil
	}}
	r.Init(Process{
		Platforms:  &platform.Set{Native: []*platform.Instance{{Kind: platform.Kind{Triple: "fake"}, Platform: r}}},
		Wrap:       func(driver devices.Driver) devices.Driver { return driver },
		IsWritable: func(mapping.HostAddr) bool { return true },
		Site:       func(*Device) *event.Site { return &event.Site{Observers: []event.Observer{r}} },
		Warn:       func(err error) { r.warnings = append(r.warnings, err) },
	})
	t.Cleanup(func() {
		r.failing.Store("")
		assert.NoError(t, r.Devices()[0].Close())
	})
	return r
}

var shared = mapping.Range{Begin: 0x9000, End: 0x9004}

// open registers a binary whose kernel has its id for an address, and uses the device.
func (r *rig) open(id uintptr) (*Device, error) {
	file := &platform.File{Descriptor: &abi.Descriptor{Images: []abi.Image{{Bytes: make([]byte, 1), Triple: "fake"}}}}
	r.Register(&Binary{ID: id, File: file, Symbols: []actors.Symbol{
		{Kind: actors.KernelSymbol, Name: "kernel", Host: mapping.Range{Begin: mapping.HostAddr(id)}},
		{Kind: actors.VariableSymbol, Name: "shared", Host: shared},
	}})
	return r.Devices()[0], r.Ready(r.Devices()[0])
}

func TestAFailureIsReportedAsWhatItIs(t *testing.T) {
	for _, kind := range []string{"open", "load", "variable"} {
		r := newRig(t)
		r.failing.Store(kind)
		_, err := r.open(1)
		require.ErrorIs(t, err, errInjected, "%s at the first use", kind)
	}
	for kind, warnings := range map[string]int{"load": 1, "variable": 1, "kernel": 0} {
		r := newRig(t)
		_, err := r.open(1)
		require.NoError(t, err)
		r.failing.Store(kind)
		d, err := r.open(2)
		require.NoError(t, err, "a later library does not stop the program")
		require.Len(t, r.warnings, warnings, kind)

		_, err = r.Kernel(d, 2)
		require.ErrorIs(t, err, errInjected, kind)
		_, err = r.Kernel(d, 3)
		require.ErrorContains(t, err, "no image for fake device holds this region", kind)
		_, err = r.Kernel(d, 1)
		require.NoError(t, err, kind)
	}
}

func TestAFailureToTakeOverFromAClosedLibraryIsReported(t *testing.T) {
	r := newRig(t)
	_, _ = r.open(1)
	d, _ := r.open(2)
	r.failing.Store("variable")
	r.Unregister(1, false)
	require.ErrorIs(t, errors.Join(r.warnings...), errInjected)
	_, err := r.Kernel(d, 2)
	require.ErrorIs(t, err, errInjected)
}

func TestAnObserverOfAnImageMayUseTheDevice(t *testing.T) {
	r, heard := newRig(t), 0
	r.observe = func(e *event.Event) {
		if e.Kind == event.Load || e.Kind == event.Unload {
			heard++
			require.NoError(t, r.Ready(r.Devices()[0]))
		}
	}
	_, err := r.open(1)
	require.NoError(t, err)
	r.Unregister(1, false)
	assert.Equal(t, 4, heard)
}

func TestKernelsSideBySideExchangeOnlyWhatTheyChange(t *testing.T) {
	r := newRig(t)
	_, _ = r.open(1)
	d, _ := r.open(2)
	first, err := r.Kernel(d, 1)
	require.NoError(t, err)
	assert.False(t, first.SharesVariables())
	second, err := r.Kernel(d, 2)
	require.NoError(t, err)
	require.True(t, second.SharesVariables())

	bytesAt := func(address devices.Addr) []byte {
		memory, err := r.driver.Memory(address, shared.Size())
		require.NoError(t, err)
		return memory
	}
	launch := func() (end func()) {
		before, after := second.Exchanges()
		require.NoError(t, d.Submit(before).Wait())
		return func() { require.NoError(t, d.Submit(after).Wait()) }
	}
	mapped, replica := bytesAt(d.Table().At(shared.Begin).Translate(shared.Begin)), bytesAt(second.replicas[0].address)
	copy(replica, "init")
	copy(mapped, "abcd")

	endOne := launch()
	replica[0], mapped[1] = '1', 'U' // by the kernel, and by an update
	endTwo := launch()
	assert.Equal(t, "1Ucd", string(replica))
	replica[2], mapped[3] = '2', 'V'
	endOne()
	endTwo()
	assert.Equal(t, "1U2V", string(mapped))
	assert.Equal(t, "init", string(replica))

	r.failing.Store("download")
	before, _ := second.Exchanges()
	require.ErrorIs(t, d.Submit(before).Wait(), errInjected)
	r.failing.Store("")
	launch()()
	assert.Equal(t, "init", string(replica), "the failed launch still counts as running")
}
