//go:build linux

package construct

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/explore"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/testing/model"
	"github.com/ferry/ferry/mapping"
)

// TestSoak runs for SOAK, or briefly. Each thread plays random scripts against the model at ever-new
// addresses, on the host device and on one that fails now and then, and all map one range in common.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "2s"))
	require.NoError(t, err, "SOAK is a time such as 10m")
	seed, deadline := explore.Seed(t), time.Now().Add(length)
	drivers := []devices.Driver{host.New(0), &fakedevice.Driver{Forgetful: true, Before: func(step fakedevice.Step) error {
		if (step.IsTransfer() || slices.Contains([]string{"alloc", "launch", "mark"}, step.Kind)) && rand.IntN(500) == 0 {
			return errInjected
		}
		return nil
	}}}
	rigs := []*rig{newRig(t, drivers[0]), newRig(t, drivers[1])}
	common := rigs[0].words(8)
	var scripts atomic.Uint64
	var threads sync.WaitGroup
	for i := range uint64(256) {
		r, random, shared := rigs[i%2], rand.New(rand.NewPCG(seed, i)), rigs[0].newStream()
		w := r.newTwin(drivers[i%2])
		threads.Go(func() {
			for time.Now().Before(deadline) && !t.Failed() {
				assert.NoError(t, w.playAt(1<<44+uintptr(scripts.Add(1))*37<<12, random))
				both := rigs[0].region(func(*devices.Launch) error { return nil }, section(toFrom|mapping.Always, common))
				assert.NoError(t, shared.Run(both))
			}
		})
	}
	var samples [][4]int
	for range 20 {
		time.Sleep(length / 21)
		samples = append(samples, resources(t))
	}
	threads.Wait()
	t.Logf("%d scripts; live KiB, goroutines, threads and descriptors: %v", scripts.Load(), samples)
	for _, r := range rigs {
		r.requireNothingMapped()
	}
	if length < time.Minute {
		return // pools are still filling
	}
	for i, slack := range [4]int{4 << 10, 300, 8, 0} {
		peak := func(part [][4]int) int { return slices.MaxFunc(part, func(a, b [4]int) int { return a[i] - b[i] })[i] }
		assert.LessOrEqual(t, peak(samples[10:]), peak(samples[:10])*11/10+slack, "resource %d grows", i)
	}
}

func (w *twin) playAt(hint uintptr, random *rand.Rand) (err error) {
	page, err := unix.MmapPtr(-1, 0, unsafe.Pointer(raw.Pointer[byte](hint)), 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	w.start(raw.Slice[uint64](uintptr(page), 512)[random.IntN(512-model.Words):][:model.Words])
	for i := 0; i < 30 && err == nil; i++ {
		err = w.step(w.Draw(random.IntN), random.IntN(4) == 0)
	}
	if errors.Is(err, errInjected) { // the model does not say what a failure leaves
		err = nil
	}
	return errors.Join(err, w.deleteAll(), unix.MunmapPtr(page, 4096))
}

func resources(t *testing.T) [4]int {
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	count := func(dir string) int {
		entries, err := os.ReadDir("/proc/self/" + dir)
		require.NoError(t, err)
		return len(entries)
	}
	return [4]int{int(live[0].Value.Uint64() >> 10), runtime.NumGoroutine(), count("task"), count("fd")}
}
