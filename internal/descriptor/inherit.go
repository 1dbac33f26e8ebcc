package descriptor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Bequeath leaves a file open for the programs that this process starts. The text that
// it returns has the descriptor, the device and the inode, by which Inherited finds it.
func Bequeath(file *os.File) (string, error) {
	h, err := Hold(file)
	if err != nil {
		return "", err
	}
	_, err = unix.FcntlInt(uintptr(h.Number), unix.F_SETFD, 0)
	return fmt.Sprint(h.Number, h.file.Dev, h.file.Ino), err
}

// Inherited returns nil for a text that is not from Bequeath.
func Inherited(text string) *Held {
	h := new(Held)
	if _, err := fmt.Sscan(text, &h.Number, &h.file.Dev, &h.file.Ino); err != nil {
		return nil
	}
	return h
}
