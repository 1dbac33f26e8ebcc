//go:build linux && !cgo

// Package child starts a program. Built without cgo, it cannot know what the command has
// inherited. It passes on the usual signals, and a held program lacks descriptor 3.
package child

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// Environ is os.Environ.
func Environ() []string { return os.Environ() }

// Become replaces this process with a program.
func Become(path string, args, env []string) error { return syscall.Exec(path, args, env) }

// A Program has its process number, and starts at Run.
type Program struct {
	PID     int
	command *exec.Cmd
	gate    io.WriteCloser
}

// Hold prepares a program.
func Hold(path string, args, env []string, outlives bool) (*Program, error) {
	wait, gate, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = wait.Close() }()
	command := exec.Command("/bin/sh", append([]string{"-c", `read -r go <&3 && exec "$@" 3<&-`, "sh", path}, args[1:]...)...)
	command.Stdin, command.Stdout, command.Stderr, command.ExtraFiles, command.Env = os.Stdin, os.Stdout, os.Stderr, []*os.File{wait}, env
	if !outlives {
		command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	if err = command.Start(); err != nil {
		return nil, err
	}
	return &Program{command.Process.Pid, command, gate}, nil
}

// Run returns how the program has ended.
func (p *Program) Run() (syscall.WaitStatus, error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2)
	defer signal.Stop(signals)
	go func() {
		for s := range signals {
			_ = p.command.Process.Signal(s)
		}
	}()
	_, _ = io.WriteString(p.gate, "go\n") // if it has been killed already, its status says so
	if err := p.command.Wait(); p.command.ProcessState == nil {
		return 0, err
	}
	return p.command.ProcessState.Sys().(syscall.WaitStatus), nil
}
