// These tests run on whatever libcuda.so.1 the loader finds. Package test runs them on the simulator.
package cuda_test

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda"
	"github.com/ferry/ferry/devices/drivertest"
	"github.com/ferry/ferry/internal/raw"
)

//go:embed testdata/kernels.ptx
var ptx []byte

var kernels = ferry.NewImage(ptx)

func drivers(t *testing.T) []devices.Driver {
	all, err := cuda.Drivers()
	if err != nil {
		t.Skip("there is no GPU:", err)
	}
	return all
}

func open(t *testing.T) *ferry.Runtime {
	rt, err := ferry.Open(&ferry.Options{Drivers: drivers(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rt.Close()) })
	return rt
}

func TestContract(t *testing.T) {
	drivers(t)
	drivertest.Run(t, func() devices.Driver { return drivers(t)[0] })
}

type record struct{ Data []uint64 }

func follow(image *ferry.Image, r *record) ferry.Op {
	return ferry.Target(image.Kernel("follow"), ferry.Pointer(ferry.ToFrom, r))
}

func TestKernelsFollowAttachedPointersFromManyGoroutines(t *testing.T) {
	gpu := open(t).Device(0)
	var all sync.WaitGroup
	for _, length := range []int{1, 3, 500, 600, 20_000, 300_000} {
		all.Go(func() {
			r := &record{make([]uint64, length)}
			for range 10 {
				assert.NoError(t, gpu.Run(t.Context(), follow(kernels, r)))
				assert.NoError(t, gpu.Submit(t.Context(), follow(kernels, r)).Wait(t.Context()))
			}
			assert.EqualValues(t, 20*length, r.Data[0])
		})
	}
	all.Wait()
	assert.Zero(t, gpu.Stats().MemoryInUse)
}

func TestACubinRuns(t *testing.T) {
	gpu := open(t).Device(0)
	cubin, err := os.ReadFile(os.Getenv("FERRY_TEST_CUBIN"))
	if err != nil {
		t.Skip("FERRY_TEST_CUBIN does not name a build of testdata/kernels.ptx:", err)
	}
	r, image := &record{make([]uint64, 7)}, ferry.NewImage(cubin)
	// With the kernel's static shared memory, even the first is more than a block gets unasked.
	require.NoError(t, gpu.Run(t.Context(), follow(image, r).SharedBytes(48<<10-64)))
	require.NoError(t, gpu.Run(t.Context(), follow(image, r).SharedBytes(64<<10)))
	assert.EqualValues(t, 14, r.Data[0])
}

// The kernel ends only after all of the queue's methods have returned, so one that waited for it would hang.
func TestNoCopyMakesTheQueueWaitForAKernel(t *testing.T) {
	driver := drivers(t)[0]
	require.NoError(t, driver.Open())
	t.Cleanup(func() { assert.NoError(t, driver.Close()) })
	image, err := driver.Load(ptx)
	require.NoError(t, err)
	await, err := image.Kernel("await")
	require.NoError(t, err)
	flag, err := driver.(devices.HostMemory).AllocPinned(8)
	require.NoError(t, err)

	const total = 4 << 20
	for _, piece := range []int{total, 64 << 10} { // too large to stage, and too many
		q, sent, got := drivertest.NewQueue(t, driver), bytes.Repeat([]byte{byte(piece >> 16)}, total), make([]byte, total)
		block, err := q.Alloc(total)
		require.NoError(t, errors.Join(err, q.Upload(block, sent[:8]), drivertest.Finish(q)))
		raw.Pointer[atomic.Uint64](flag).Store(0)

		require.NoError(t, q.Launch(await, &devices.Launch{Args: []uint64{uint64(flag)}}))
		for at := 0; at < total; at += piece {
			require.NoError(t, q.Upload(block+devices.Addr(at), sent[at:at+piece]))
		}
		mark, err := q.(devices.Marker).Mark()
		require.NoError(t, errors.Join(err, q.Launch(await, &devices.Launch{Args: []uint64{uint64(flag)}})))
		for at := 0; at < total; at += piece {
			require.NoError(t, q.Download(got[at:at+piece], block+devices.Addr(at)))
		}
		end, err := q.Record()
		require.NoError(t, err)
		done := make(chan error, 2)
		mark.Notify(func(err error) { done <- err })
		end.Notify(func(err error) { done <- err })

		raw.Pointer[atomic.Uint64](flag).Store(1)
		require.NoError(t, errors.Join(<-done, <-done))
		assert.True(t, bytes.Equal(sent, got), "pieces of %d bytes", piece)
		q.Free(block, total)
	}
	require.NoError(t, errors.Join(driver.(devices.HostMemory).FreePinned(flag), image.Unload()))
}

func TestErrorsNameTheCauseAndLeaveTheDeviceWorking(t *testing.T) {
	gpu, r := open(t).Device(0), &record{make([]uint64, 1)}
	for want, op := range map[string]ferry.Op{
		`CUDA_ERROR_INVALID_(PTX|IMAGE)`:                                            follow(ferry.NewImage([]byte("nonsense")), r),
		`find kernel absent: cuModuleGetFunction: CUDA_ERROR_NOT_FOUND`:             ferry.Target(kernels.Kernel("absent")),
		`follow: launch \[1 1 1\] blocks of \[64 64 1\] .*CUDA_ERROR_INVALID_VALUE`: follow(kernels, r).Threads(64, 64),
		`does not define follow\\x00`:                                               ferry.Target(kernels.Kernel("follow\x00")),
		`a Go function, which needs a host device`:                                  ferry.Target(ferry.Func("f", func(*ferry.Team) error { return nil })),
	} {
		err := gpu.Run(t.Context(), op)
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
	}
	require.NoError(t, gpu.Run(t.Context(), follow(kernels, r)))
	assert.EqualValues(t, 1, r.Data[0])
}

func TestIdleMemoryIsGivenBackBeforeAnAllocationFails(t *testing.T) {
	gpu := open(t).Device(0)
	fill := func(size, most int) (bytes int) {
		var buffers []ferry.Buffer[byte]
		for len(buffers) < most {
			b, err := ferry.NewBuffer[byte](gpu, size)
			if err != nil {
				require.ErrorIs(t, err, ferry.ErrOutOfMemory)
				break
			}
			buffers = append(buffers, b)
		}
		for _, b := range buffers {
			require.NoError(t, gpu.Run(t.Context(), ferry.Free(b)))
		}
		return len(buffers) * size
	}
	const large, unlimited = 32 << 20, 1 << 30
	all := fill(large, unlimited)
	assert.GreaterOrEqual(t, fill(2*large, unlimited), all-2*large)
	fill(4096, 4*large/4096)
	assert.GreaterOrEqual(t, fill(large, unlimited), all-large)
}

func TestCopiesBetweenGPUs(t *testing.T) {
	gpus := open(t).Devices()
	if len(gpus) < 2 {
		t.Skip("there is only one GPU")
	}
	a, err := ferry.NewBuffer[int](gpus[0], 2)
	require.NoError(t, err)
	b, err := ferry.NewBuffer[int](gpus[1], 2)
	require.NoError(t, err)
	got := make([]int, 2)
	for _, op := range []ferry.Op{ferry.Upload(a, []int{4, 2}), ferry.Copy(b, a), ferry.Download(got, b)} {
		require.NoError(t, gpus[0].Run(t.Context(), op))
	}
	assert.Equal(t, []int{4, 2}, got)
	assert.Zero(t, gpus[0].Stats().DownloadedBytes, "the copy went through ferry's relay")
}

func TestKernelsReachPinnedAndManagedMemory(t *testing.T) {
	driver := drivers(t)[0]
	require.NoError(t, driver.Open())
	t.Cleanup(func() { assert.NoError(t, driver.Close()) })
	q, memory := drivertest.NewQueue(t, driver), driver.(devices.HostMemory)
	pinned, err := memory.AllocPinned(64)
	require.NoError(t, err)
	managed, err := memory.AllocManaged(64)
	require.NoError(t, err)
	raw.Bytes(pinned, 64)[63] = 7
	require.NoError(t, q.Copy(managed, pinned, 64))
	require.NoError(t, drivertest.Finish(q))
	assert.EqualValues(t, 7, raw.Bytes(managed, 64)[63])
	assert.True(t, memory.Reaches(uintptr(pinned), 64) && memory.Reaches(uintptr(managed), 64))
	assert.False(t, memory.Reaches(4096, 64))
	require.NoError(t, memory.FreePinned(pinned))
	require.NoError(t, memory.FreeManaged(managed))
}

func TestAFaultFailsThePendingWorkOfItsDeviceOnly(t *testing.T) {
	const inChild = "FERRY_TEST_FAULT"
	if drivers(t); os.Getenv(inChild) == "" { // CUDA keeps a fault until the process ends
		child := exec.Command(os.Args[0], "-test.run="+t.Name())
		child.Env = append(os.Environ(), inChild+"=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	gpus, r := open(t).Devices(), &record{make([]uint64, 1)}
	fault := gpus[0].Submit(t.Context(), ferry.Target(kernels.Kernel("fault"), ferry.Value(uint64(8))))
	var pending []*ferry.Future
	for range 20 {
		pending = append(pending, gpus[0].Submit(t.Context(), follow(kernels, &record{make([]uint64, 1)})))
	}
	cause := cmp.Or(os.Getenv("SIMULATOR_FAULT"), "CUDA_ERROR_ILLEGAL_ADDRESS (700") + ", "
	require.ErrorContains(t, fault.Wait(t.Context()), cause)
	for _, f := range pending {
		if err := f.Wait(t.Context()); err != nil {
			require.ErrorContains(t, err, cause)
		}
	}
	require.ErrorContains(t, gpus[0].Run(t.Context(), follow(kernels, r)), "unusable")
	assert.Zero(t, r.Data[0])
	for _, other := range gpus[1:] {
		require.NoError(t, other.Run(t.Context(), follow(kernels, r)))
	}
}
