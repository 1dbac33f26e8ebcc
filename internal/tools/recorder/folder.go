package recorder

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/descriptor"
)

// processName sorts the files of a folder by when their processes first used a device.
var processName = fmt.Sprint(time.Now().UnixNano(), "-", os.Getpid())

// A folder is where the ferry command collects one file from each process. Its secret name keeps others out,
// so its files are open to everyone: the process may be another user at its next write.
type folder struct {
	path string
	held *descriptor.Held // for when chroot or setuid has cut off the path
}

func openFolder(path string) folder {
	f := folder{path: path}
	if number, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil { // else the first write says why not
		file := os.NewFile(uintptr(number), path)
		f.held, _ = descriptor.Hold(file)
		_ = file.Close()
	}
	return f
}

// locate returns the arguments with which openat finds a name.
func (f folder) locate(name string) (dir int, path string) {
	if f.held.IsOpen() {
		return f.held.Number, name
	}
	return unix.AT_FDCWD, filepath.Join(f.path, name)
}

// replace leaves a whole file, whenever the process ends.
func (f folder) replace(report any) error {
	if err := f.writeLine(processName, unix.O_CREAT|unix.O_TRUNC, report); err != nil {
		return err
	}
	dir, path := f.locate(processName)
	return os.NewSyscallError("rename", unix.Renameat(dir, path, dir, path+".json"))
}

// extend adds a line to what replace has left.
func (f folder) extend(entry any) error {
	return f.writeLine(processName+".json", unix.O_APPEND, entry)
}

func (f folder) writeLine(name string, flags int, value any) error {
	dir, path := f.locate(name)
	number, err := unix.Openat(dir, path, unix.O_WRONLY|unix.O_CLOEXEC|flags, 0o666)
	if err != nil { // a log is no place for the secret name
		return &os.PathError{Op: "write in", Path: filepath.Dir(f.path), Err: err}
	}
	if flags&unix.O_CREAT != 0 {
		_ = unix.Fchmod(number, 0o666) // past the umask; some file systems have no modes
	}
	return errors.Join(json.NewEncoder(descriptor.Writer(number)).Encode(value), unix.Close(number))
}
