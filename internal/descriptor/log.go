package descriptor

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Log is a file that only grows. It is opened again by its path if the program has closed it.
type Log struct {
	path string
	held *Held
}

// CreateLog starts an empty one.
func CreateLog(path string) (*Log, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	l := &Log{path: path}
	return l, l.reopen(os.O_CREATE|os.O_TRUNC, nil)
}

func (l *Log) reopen(flags int, text []byte) error {
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|flags, 0o666)
	if err != nil {
		return err
	}
	l.held, _ = Hold(file) // without one, each write opens the file
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// Write writes all of the text, or fails.
func (l *Log) Write(text []byte) (int, error) {
	if !l.held.IsOpen() {
		return len(text), l.reopen(0, text)
	}
	return Writer(l.held.Number).Write(text)
}

// A Writer is a descriptor that is written without package os, which ends the process on a broken pipe.
type Writer int

func (w Writer) Write(text []byte) (written int, err error) {
	for written < len(text) {
		if n, err := unix.Write(int(w), text[written:]); err == nil {
			written += n
		} else if err != unix.EINTR {
			return written, err
		}
	}
	return written, nil
}
