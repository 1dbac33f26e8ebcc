package check

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/mapping"
)

// readHost copies the host's side of a mapping, which a C program may have given back to the system.
func readHost(e *mapping.Entry) []byte {
	host := make([]byte, e.Range().Size())
	for done := 0; done < len(host); {
		local := unix.Iovec{Base: &host[done]}
		local.SetLen(len(host) - done)
		n, _ := unix.ProcessVMReadv(os.Getpid(), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(e.Range().Begin) + uintptr(done), Len: len(host) - done}}, 0)
		if n <= 0 {
			return nil
		}
		done += n
	}
	return host
}
