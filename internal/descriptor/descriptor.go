// Package descriptor holds files open in a process whose program may close any descriptor, and use its number again.
package descriptor

import (
	"os"

	"golang.org/x/sys/unix"
)

// A Held is a descriptor that is used and closed only while it still names its file.
type Held struct {
	Number int
	file   unix.Stat_t
}

// lowest leaves a small program the numbers that it would have had. From 64 on, Linux would
// grow the table of descriptors, which takes milliseconds in a process with threads.
const lowest = 60

// Hold returns a second descriptor for a file. It fails where ulimit -n leaves no number to spare.
func Hold(file *os.File) (*Held, error) {
	number, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, lowest)
	if err != nil {
		return nil, err
	}
	h := &Held{Number: number}
	return h, unix.Fstat(number, &h.file)
}

// IsOpen reports whether the program has left it alone. A nil one is not open.
func (h *Held) IsOpen() bool {
	var now unix.Stat_t
	return h != nil && unix.Fstat(h.Number, &now) == nil && now.Dev == h.file.Dev && now.Ino == h.file.Ino
}

// Close does nothing unless IsOpen.
func (h *Held) Close() error {
	if !h.IsOpen() {
		return nil
	}
	return unix.Close(h.Number)
}
