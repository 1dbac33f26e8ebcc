package recorder

import (
	"encoding/json"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/tools/findings"
)

// A Debuggee is a process whose threads can wait for a debugger.
type Debuggee interface {
	// ThreadAtFault returns the thread that has made the mistake which the calling one has found.
	ThreadAtFault() int
	// AwaitDebugger returns when the socket's other end is closed. Until then the thread's stack unwinds into the program.
	AwaitDebugger(socket int)
}

// offerStop tells the ferry command of a finding, and waits while that has gdb look at it, if it wants to.
// The command has the suppressions and the terminal, and the program need not start a child.
func offerStop(folder folder, debuggee Debuggee, stop findings.Stop) error {
	dir, path := folder.locate(findings.StopSocket)
	name, err := unix.Openat(dir, path, unix.O_PATH|unix.O_CLOEXEC, 0) // a socket's address is too short for some paths
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(name) }()
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	if err := unix.Connect(socket, &unix.SockaddrUnix{Name: fmt.Sprint("/proc/thread-self/fd/", name)}); err != nil {
		return err
	}
	// Under Yama only an ancestor may attach. Naming the command alone would take from MPI's ranks their access to each other.
	_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0)
	stop.Thread = debuggee.ThreadAtFault()
	message, err := json.Marshal(stop)
	if err == nil {
		err = unix.Send(socket, message, unix.MSG_NOSIGNAL)
	}
	if err == nil {
		debuggee.AwaitDebugger(socket)
	}
	return err
}
