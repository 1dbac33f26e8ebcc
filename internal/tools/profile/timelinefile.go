package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/descriptor"
)

// A run's processes share one file. Whoever starts the run empties it, and leaves it open for the others to inherit,
// as they may become users who cannot open it. A ticket in their environment has the bequest,
// a colon and the path. cmd/libomptarget/timeline.c does the same for a program that no ferry command has started.

// StartTimeline empties the file at an absolute path, and returns the ticket for the programs that this process starts.
func StartTimeline(path string) (ticket string, _ error) {
	if isStream(path) {
		return "", nil
	}
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString("[" + closing)
	bequest, _ := descriptor.Bequeath(file) // without one, they open the file
	return bequest + ":" + path, errors.Join(err, file.Close())
}

func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// JoinTimeline adds this process to a run's file. A pipe or a terminal gets a timeline of this process alone.
func JoinTimeline(path, ticket string) (*Timeline, error) {
	if isStream(path) {
		log, err := descriptor.CreateLog(path)
		return NewTimeline(log), err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &sharedFile{path: absolute}
	if bequest, of, _ := strings.Cut(ticket, ":"); of == path {
		f.held = descriptor.Inherited(bequest)
	}
	var origin time.Time
	err = f.locked(func(number int) (err error) {
		origin, err = join(number)
		return err
	})
	return newTimeline(f, origin), err
}

// A sharedFile is valid JSON after each write, as that replaces the closing bracket and ends with another.
type sharedFile struct {
	path string
	held *descriptor.Held
}

// locked opens the file again if the program has closed it.
func (f *sharedFile) locked(use func(number int) error) error {
	var number int
	if f.held.IsOpen() {
		number = f.held.Number
	} else {
		file, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE, 0o666)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		f.held, _ = descriptor.Hold(file) // without one, each write opens the file
		number = int(file.Fd())
	}
	// This kind of lock belongs to a process, not to the descriptor that it shares. Some file systems have none.
	for errors.Is(unix.FcntlFlock(uintptr(number), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1}), unix.EINTR) {
	}
	defer func() { _ = unix.FcntlFlock(uintptr(number), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Len: 1}) }()
	if err := use(number); err != nil {
		return &os.PathError{Op: "write", Path: f.path, Err: err}
	}
	return nil
}

// join names this process in the file, and returns the origin of the file's times.
func join(number int) (time.Time, error) {
	head, now := make([]byte, 4<<10), time.Now()
	n, err := unix.Pread(number, head, 0)
	if err != nil {
		return now, err
	}
	var first metadata
	if json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(head[:n], []byte(opening)))).Decode(&first) != nil || first.Args.Origin == 0 {
		return now, writeEnd(number, 0, append([]byte(opening), processEvent(now)...))
	}
	origin := now.Add(time.Duration(first.Args.Origin - now.UnixNano())) // from here on, the monotonic clock counts
	return origin, appendEvents(number, append([]byte(separator), processEvent(origin)...))
}

func (f *sharedFile) extend(events []byte, _ bool) error {
	if len(events) == 0 {
		return nil
	}
	return f.locked(func(number int) error { return appendEvents(number, events) })
}

func appendEvents(number int, events []byte) error {
	end, err := endOfEvents(number)
	if err != nil {
		return err
	}
	if err = writeEnd(number, end, events); err != nil {
		_ = writeEnd(number, end, nil) // a full disk still has room for that
	}
	return err
}

// endOfEvents returns the offset after the last whole event. A process may have been killed within a write.
func endOfEvents(number int) (int64, error) {
	size, err := unix.Seek(number, 0, io.SeekEnd)
	for window := int64(len(closing)); err == nil; window *= 16 {
		tail := make([]byte, min(size, window))
		if _, err = unix.Pread(number, tail, size-int64(len(tail))); err != nil {
			break
		}
		if at := max(bytes.LastIndex(tail, []byte(closing)), bytes.LastIndex(tail, []byte(separator))); at >= 0 {
			return size - int64(len(tail)-at), nil
		} else if window >= size {
			err = errors.New("something else has overwritten it")
		}
	}
	return 0, err
}

// writeEnd replaces all from an offset on.
func writeEnd(number int, offset int64, text []byte) error {
	for text = append(text, closing...); len(text) > 0; {
		n, err := unix.Pwrite(number, text, offset)
		if err == nil {
			text, offset = text[n:], offset+int64(n)
		} else if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	return unix.Ftruncate(number, offset)
}
