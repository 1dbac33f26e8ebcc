//go:build amd64

package guest

import (
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
)

// processorOffset is where a thread's record has its processor, or 0 while that is unknown.
var processorOffset atomic.Uintptr

func tickProcessor(offset uintptr)

// NoteProgress tells Go's monitor that the calling thread has begun something new.
//
// A thread from C never passes through the scheduler, so after 10 ms the monitor takes it for stuck. It then
// takes its processor away in every kernel, and wakes every 20 µs, on a core that a kernel is using (bench -w heavy).
func NoteProgress() {
	if offset := processorOffset.Load(); offset != 0 {
		tickProcessor(offset)
	}
}

// A processor is the start of the runtime's record of one.
type processor struct {
	_                [2]uint64
	decisions, calls uint32
}

// FindProcessor prepares NoteProgress, and reports whether that has any effect. copyInC must copy a record in one call of C.
//
// Go exports no name for the processor. It is the word that a call of C copies to the second
// after it, and what it points at has counted that call.
func FindProcessor(copyInC func(dst, src unsafe.Pointer)) (found bool) {
	type words [unsafe.Sizeof(Record{}) / 8]uintptr
	record, during := (*words)(unsafe.Pointer(threadRecord())), new(words)
	before := *record
	copyInC(unsafe.Pointer(during), unsafe.Pointer(record))
	for i := 0; i+2 < len(record) && processorOffset.Load() == 0; i++ {
		if before[i] == 0 || before[i+2] != 0 || during[i+2] != before[i] || record[i] != before[i] {
			continue
		}
		p := raw.Pointer[processor](record[i])
		old := *p
		if copyInC(unsafe.Pointer(during), unsafe.Pointer(record)); p.calls == old.calls+1 && p.decisions == old.decisions {
			processorOffset.Store(uintptr(i) * 8)
		}
	}
	return processorOffset.Load() != 0
}
