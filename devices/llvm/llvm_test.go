//go:build linux && amd64 && cgo

package llvm

import (
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/drivertest"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/settings"
)

const installed = "/usr/lib/llvm-22/lib/libomptarget.so.22.1"

// Any shared object for x86-64 makes the library find its devices.
var started = sync.OnceValues(func() (*fallback, error) {
	image, err := os.ReadFile(installed)
	if err != nil {
		return nil, err
	}
	reader := &settings.Reader{Getenv: func(name string) string { return map[string]string{librarySetting: installed}[name] }}
	f := newFallback(&platform.Process{Settings: reader, Go: func(run func()) { go run() }}).(*fallback)
	_, _, err = f.Take(&platform.File{Descriptor: &abi.Descriptor{Images: []abi.Image{{Bytes: image}}}}, []int{0})
	return f, err
})

// hostDevice returns a new driver for a device of LLVM's x86-64 plugin.
func hostDevice(t *testing.T, number int) *device {
	f, err := started()
	if os.IsNotExist(err) && os.Getenv("CI") == "" {
		t.Skip("LLVM 22's libomptarget is not installed; make test installs it")
	}
	require.NoError(t, err)
	require.Len(t, f.devices, 4)
	return newDevice(f, number, abi.Image{Triple: "x86_64"})
}

func TestContract(t *testing.T) {
	hostDevice(t, 0)
	drivertest.Run(t, func() devices.Driver { return hostDevice(t, 0) })
}

func TestNothingRunsUntilTheBatchIsAwaitedAndSmallCopiesMerge(t *testing.T) {
	q := drivertest.NewQueue(t, hostDevice(t, 1)).(*queue)
	got := make([]byte, 10)
	var blocks []devices.Addr
	for i := range got {
		block, err := q.Alloc(8)
		require.NoError(t, err)
		require.NoError(t, q.Upload(block, []byte{byte(i)}))
		blocks = append(blocks, block)
	}
	for i, block := range blocks {
		require.NoError(t, q.Download(got[i:i+1], block))
	}
	event, err := q.Record()
	require.NoError(t, err)
	assert.Len(t, q.steps, 2)
	assert.Equal(t, make([]byte, 10), got)
	require.NoError(t, event.Wait())
	assert.Equal(t, []byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, got)
}

func TestClaimedBytesAreNotGivenTwice(t *testing.T) {
	var c claims
	for _, try := range []struct {
		address uintptr
		size    uint64
		isFree  bool
	}{{16, 8, true}, {32, 8, true}, {16, 8, false}, {8, 9, false}, {23, 1, false}, {0, 64, false}, {24, 8, true}, {8, 8, true}, {39, 2, false}} {
		assert.Equal(t, try.isFree, c.take(try.address, try.size), try)
	}
}
