package construct

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/mapping"
)

// A thread runs one construct after another, with a memo.
type thread struct{ directive }

func (r *rig) newThread(kernel fakedevice.Kernel) *thread {
	th := &thread{directive{rig: r}}
	th.Kernel = kernel
	th.SwapMemo(r.newMemo())
	return th
}

func (th *thread) do(kind mapping.Directive, rows []mapping.Row) {
	th.prepare(kind, rows, nil)
	if err := th.stream.Run(&th.Construct); err != nil {
		th.t.Fatal(err)
	}
}

func TestARegionWritesNothingToAPresentEntry(t *testing.T) {
	r := newRig(t, host.New(0))
	data, fresh := r.words(8), r.words(1)
	r.run(mapping.EnterData, section(mapping.To, data))
	entry := (*[unsafe.Sizeof(mapping.Entry{})]byte)(unsafe.Pointer(r.device.Table().At(addressOf(data))))
	during := *entry
	th := r.newThread(func(*devices.Launch) error { during = *entry; return nil })
	th.do(mapping.Region, []mapping.Row{section(toFrom, data)})
	before := *entry
	for name, rows := range map[string][]mapping.Row{
		"alone": {section(toFrom, data)}, "in two sections": {section(toFrom, data[:2]), section(toFrom, data[4:])},
		"beside a new one": {section(toFrom, data), section(toFrom, fresh)}, "in a list": {section(toFrom, data), section(mapping.Private, fresh)},
	} {
		th.do(mapping.Region, rows)
		assert.Equal(t, before, during, name)
		assert.Equal(t, before, *entry, name)
	}
}

// mallocs returns how often work allocates, after it has run once.
func mallocs(work func()) uint64 {
	var before, after runtime.MemStats
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	work()
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.Mallocs - before.Mallocs
}

func TestSteadyMappingMakesNoGarbage(t *testing.T) {
	const steps, strays = 2000, 20 // the test's other goroutines allocate now and then
	r := newRig(t, host.New(0))
	th, memory, rows := r.newThread(func(*devices.Launch) error { return nil }), r.words(1<<16), make([]mapping.Row, 1)
	var moves int
	for name, step := range map[string]func(i int){
		"a region": func(int) {
			rows[0] = section(toFrom, memory[:64])
			th.do(mapping.Region, rows)
		},
		"enter and exit": func(int) {
			rows[0] = section(toFrom, memory[:32])
			th.do(mapping.EnterData, rows)
			th.do(mapping.Region, rows)
			th.do(mapping.ExitData, rows)
		},
		"tiles": func(i int) {
			rows[0] = section(toFrom, memory[1024+i%100*16:][:16])
			th.do(mapping.Region, rows)
		},
		"a window that slides": func(int) {
			moves++
			rows[0] = section(toFrom, memory[8192+moves:][:100])
			th.do(mapping.Region, rows)
		},
	} {
		assert.Less(t, mallocs(func() {
			for i := range steps {
				step(i)
			}
		}), uint64(strays), name)
	}
	r.requireNothingMapped()
}

func TestAThreadKeepsOnlyItsLatestEntries(t *testing.T) {
	r := newRig(t, host.New(0))
	var entries []*mapping.Entry
	memory := r.words(3 * maxKeptEntries)
	th := r.newThread(func(*devices.Launch) error { return nil })
	for i := range memory {
		for range 2 {
			th.do(mapping.Region, []mapping.Row{section(toFrom, memory[i:i+1])})
		}
		entries = append(entries, th.memo.recall(th.table, addressOf(memory[i:]), addressOf(memory[i:])))
	}
	for i, e := range entries {
		require.Equal(t, i >= len(entries)-maxKeptEntries, e.IsParked(), i)
	}
}
