package check

import (
	"golang.org/x/sys/unix"
)

// readHost copies part of a block's host side, which a C program may have given back to the system.
func readHost(_ *block, part Span, into []byte) bool {
	for done := 0; done < len(into); {
		local := unix.Iovec{Base: &into[done]}
		local.SetLen(len(into) - done)
		// The process's own number names a thread that may have ended.
		n, _ := unix.ProcessVMReadv(unix.Gettid(), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(part.Begin) + uintptr(done), Len: len(into) - done}}, 0)
		if n <= 0 {
			return false
		}
		done += n
	}
	return true
}

// preferHugePages saves most of the faults of a large block, whose pages are always new.
func preferHugePages(s Span) {
	if s.size() >= 4<<20 {
		_ = unix.Madvise(s.bytes(), unix.MADV_HUGEPAGE)
	}
}
