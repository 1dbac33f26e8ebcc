package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ferry/ferry/internal/launcher/child"
	"github.com/ferry/ferry/internal/tools/findings"
)

//go:embed stop.gdb
var stopScript []byte

// A debugger attaches gdb only while a thread waits at a finding: a checked program cannot run under it.
type debugger struct {
	commandLine string // for the shell
	stopsAt     func(*findings.Finding) bool
}

func (d debugger) command(args ...string) *exec.Cmd {
	command := exec.Command("/bin/sh", append([]string{"-c", strings.TrimSpace(d.commandLine) + ` "$@"`, "sh"}, args...)...)
	command.Env = child.Environ()
	return command
}

func (d debugger) check() error {
	if output, err := d.command("--version").CombinedOutput(); err != nil {
		return fmt.Errorf("--gdb: cannot run %q: %w: %s", d.commandLine, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// listen serves one stop at a time, until the function that it returns is called. That waits for gdb to end.
func (d debugger) listen(folder reportFolder) (end func(), _ error) {
	// It is apart from the folder's secret name, which a command line would show to other users.
	script := filepath.Join(filepath.Dir(folder.path), "stop.gdb")
	if err := os.WriteFile(script, stopScript, 0o600); err != nil {
		return nil, err
	}
	dir, err := os.Open(folder.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	address := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), findings.StopSocket) // and so would /proc/net/unix
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: address})
	if err != nil {
		return nil, fmt.Errorf("--gdb: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	_ = os.Chmod(address, 0o666) // as for the reports
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer func() { _ = listener.Close() }() // after an error, no thread must wait for nobody
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			if err := errors.Join(d.serve(connection, script), connection.Close()); err != nil {
				fmt.Fprintln(os.Stderr, "ferry: warning: --gdb:", err)
			}
		}
	}()
	return func() { _ = listener.Close(); <-ended }, nil
}

func (d debugger) serve(connection net.Conn, script string) error {
	const longestMessage = 256 << 10 // more than Linux lets a socket send at once
	message := make([]byte, longestMessage)
	var stop findings.Stop
	n, err := connection.Read(message)
	if err == nil {
		err = json.Unmarshal(message[:n], &stop)
	}
	if err != nil || !d.stopsAt(&stop.Finding) {
		return err
	}
	if _, err := os.Stat(fmt.Sprintf("/proc/%d/task/%d", stop.Process.PID, stop.Thread)); err != nil {
		return nil // it was killed while it waited for its turn
	}
	stop.Finding.Processes = []findings.Process{stop.Process}
	fmt.Fprintf(os.Stderr, "%sferry: gdb stops here. Use bt to see the calls, continue to run to the next finding, or kill.\n", stop.Finding.Text(true))
	// These come before any -ex of the user's. To attach to a thread selects it.
	gdb := d.command("-q", "-iex", "set confirm off", "-iex", "set print thread-events off", "-iex", fmt.Sprint("attach ", stop.Thread), "-ix", script)
	gdb.Stdin, gdb.Stdout, gdb.Stderr = os.Stdin, os.Stdout, os.Stderr
	return gdb.Run()
}
