package ompt

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A trace is one device's. The lock of the traces guards what is not atomic.
type trace struct {
	device int
	handle uint64 // its ompt_device_t
	isHost bool

	kinds     [topics]atomic.Uint32 // the type of each topic's records, or 0
	isRunning atomic.Bool           // started, and not paused

	request, complete uintptr // the first is 0 unless it is started
	buffer            *buffer // nil until there is a record for it
}

// A buffer is the tool's memory.
type buffer struct{ begin, size, used uint64 }

// now is the clock of every device. Tools compare it with their own time of day.
func now() uint64 { return uint64(time.Now().UnixNano()) }

// now returns 0 unless the trace, which may be nil, is running.
func (t *trace) now() uint64 {
	if t == nil || !t.isRunning.Load() {
		return 0
	}
	return now()
}

func (t *trace) kindOf(about topic) uint32 {
	if t == nil {
		return 0
	}
	return t.kinds[about].Load()
}

// traces has the trace of each device that the tool was told of.
//
// Tools read buffers with state of their own that has no lock, and take the records after a directive's first for that
// directive's. So a directive's records are written together, and the lock is held across the buffer
// callbacks. A thread that is in one may control the traces, and what else it does there is not recorded.
type traces struct {
	shim     *Shim
	byDevice probe.Registry[int, *trace]
	mu       probe.Mutex
	holder   atomic.Int64 // the thread that is in a buffer callback, or 0
}

func (ts *traces) start(shim *Shim) {
	ts.shim, ts.byDevice = shim, probe.NewRegistry[int, *trace]("traces")
}

func (ts *traces) add(device int, handle uint64, isHost bool) uint64 {
	t, _ := ts.byDevice.LoadOrStore(device, &trace{device: device, handle: handle, isHost: isHost})
	return t.handle
}

func (ts *traces) of(device int) *trace {
	t, _ := ts.byDevice.Load(device)
	return t
}

func (ts *traces) isInCallback() bool {
	holder := ts.holder.Load()
	return holder != 0 && holder == int64(ts.shim.ThreadID())
}

func (ts *traces) callBack(function uintptr, args ...uint64) {
	defer ts.holder.Store(ts.holder.Swap(int64(ts.shim.ThreadID())))
	ts.shim.Call(function, args...)
}

// control changes the trace of a device, or of all for the null handle, which TAU passes. It reports whether there was one, and each change succeeded.
func (ts *traces) control(handle uint64, change func(*trace) bool) bool {
	if !ts.isInCallback() {
		ts.mu.Lock("trace buffers")
		defer ts.mu.Unlock()
	}
	found, failed := false, false
	ts.byDevice.Range(func(_ int, t *trace) bool {
		if handle == 0 || handle == t.handle {
			found, failed = true, !change(t) || failed
		}
		return true
	})
	return found && !failed
}

// write moves a region's records to the tool's buffers.
func (ts *traces) write(r *region) {
	records, t := r.records, r.trace
	if r.records = nil; len(records) == 0 || ts.isInCallback() {
		return
	}
	ts.mu.Lock("trace buffers")
	defer ts.mu.Unlock()
	for i := 0; i < len(records) && ts.hasRoom(t); i++ {
		*raw.Pointer[record](t.buffer.begin + t.buffer.used) = records[i]
		if t.buffer.used += uint64(RecordSize); t.buffer.size-t.buffer.used < uint64(RecordSize) {
			ts.deliver(t)
		}
	}
}

// hasRoom asks for a buffer if there is none. A tool that gives no room ends the trace.
func (ts *traces) hasRoom(t *trace) bool {
	if t.buffer == nil && t.request != 0 {
		given := new(buffer) // on the heap, as the trace keeps it
		ts.callBack(t.request, uint64(t.device), address(&given.begin), address(&given.size))
		if t.buffer = given; given.begin == 0 || given.size < uint64(RecordSize) || t.request == 0 {
			ts.stop(t)
		}
	}
	return t.buffer != nil
}

// deliver gives the buffer back for good. A cursor is the address of a record, and an empty buffer has none.
func (ts *traces) deliver(t *trace) {
	const owned = 1
	full := t.buffer
	if t.buffer = nil; full != nil && full.begin != 0 {
		ts.callBack(t.complete, uint64(t.device), full.begin, full.used, full.begin*min(full.used, 1), owned)
	}
}

func (ts *traces) stop(t *trace) {
	t.request = 0
	t.isRunning.Store(false)
	ts.deliver(t)
}

// The values of ompt_set_result_t.
const setError, setNever, setAlways = 0, 1, 5

// SetTrace is ompt_set_trace_ompt. The kind 0 stands for all.
func (t *Tool) SetTrace(handle uint64, enables bool, kind uint32) (result int) {
	result = setNever
	isKnown := t.traces.control(handle, func(device *trace) bool {
		for about := range uint32(topics) {
			chosen := firstPlain + about
			if kind == firstEMI+about || kind == 0 && t.callbacks[about].emi != 0 {
				chosen = firstEMI + about
			} else if kind != 0 && kind != chosen {
				continue
			}
			if result = setAlways; !enables {
				chosen = 0
			}
			device.kinds[about].Store(chosen)
		}
		return true
	})
	if !isKnown {
		return setError
	}
	return result
}

// StartTrace is ompt_start_trace.
func (t *Tool) StartTrace(handle uint64, request, complete uintptr) bool {
	return request != 0 && complete != 0 && t.traces.control(handle, func(device *trace) bool {
		if complete != device.complete {
			t.traces.deliver(device) // to the callback that knows how to free it
		}
		device.request, device.complete = request, complete
		device.isRunning.Store(true)
		return true
	})
}

// PauseTrace is ompt_pause_trace.
func (t *Tool) PauseTrace(handle uint64, pauses bool) bool {
	return t.traces.control(handle, func(device *trace) bool {
		device.isRunning.Store(!pauses && device.request != 0)
		return device.request != 0
	})
}

// FlushTrace is ompt_flush_trace.
func (t *Tool) FlushTrace(handle uint64) bool {
	return t.traces.control(handle, func(device *trace) bool {
		t.traces.deliver(device)
		return true
	})
}

// StopTrace is ompt_stop_trace.
func (t *Tool) StopTrace(handle uint64) bool {
	return t.traces.control(handle, func(device *trace) bool {
		t.traces.stop(device)
		return true
	})
}

// Processors is ompt_get_device_num_procs. It is 0 for a GPU, whose driver does not tell.
func (t *Tool) Processors(handle uint64) (count int) {
	t.traces.control(handle, func(device *trace) bool {
		if device.isHost {
			count = runtime.NumCPU()
		}
		return true
	})
	return count
}
