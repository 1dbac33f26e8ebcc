//go:build linux && amd64 && cgo

package host

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/descriptor"
)

// createFile makes a file in memory, which leaves nothing behind however the process ends. A profiler
// reads its symbols after that end, so with a folder the file is a real one.
func (s imageStore) createFile() (*os.File, error) {
	if s.folder != "" {
		return os.CreateTemp(s.folder, "ferry-image-*.so")
	}
	fd, err := unix.MemfdCreate("ferry-image", unix.MFD_CLOEXEC)
	return os.NewFile(uintptr(fd), "image"), err
}

// A loaded image needs no descriptor, but a debugger that attaches later reads its symbols through one.
const maxHeld = 4

var heldCount atomic.Int32

// withFile calls load with the path of a file that has the contents. It returns what releases the file after that.
func (s imageStore) withFile(contents []byte, load func(path string) error) (release func() error, _ error) {
	file, err := s.createFile()
	if errors.Is(err, unix.EMFILE) {
		return nil, fmt.Errorf("loading an image takes one descriptor, and ulimit -n leaves none: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("create a file for the image: %w", err)
	}
	defer func() { _ = file.Close() }()
	if s.isTemporary {
		defer func() { _ = os.Remove(file.Name()) }()
	}
	if _, err = file.Write(contents); err != nil {
		return nil, err
	}
	number := int(file.Fd())
	held, err := descriptor.Hold(file)
	if err == nil {
		number = held.Number
	}
	path, err := pathOf(number)
	if err == nil {
		err = load(path)
	}
	release = func() error {
		heldCount.Add(-1)
		return held.Close()
	}
	if heldCount.Add(1) > maxHeld && !s.holdsAll || err != nil {
		return func() error { return nil }, errors.Join(err, release())
	}
	return release, nil
}

// loads makes each image's path unique: the dynamic loader takes two objects with one path for the same.
var loads atomic.Uint64

// pathOf holds the process number, so that a debugger can open it too. Once the main
// thread has ended, the process's own folder is empty, and only a thread's has the descriptors.
func pathOf(fd int) (path string, err error) {
	serial := strings.NewReplacer("0", "/", "1", "./").Replace(fmt.Sprintf("%b", loads.Add(1)))
	for _, link := range []string{"/proc/self", "/proc/thread-self"} {
		var self string
		if self, err = os.Readlink(link); err == nil {
			path = fmt.Sprintf("/proc/%s/fd/%s%d", self, serial, fd)
			_, err = os.Stat(path)
		}
		if err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("images are loaded through /proc: %w", err)
}
