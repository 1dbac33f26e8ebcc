package main

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/launcher/child"
	"github.com/ferry/ferry/internal/launcher/library"
	"github.com/ferry/ferry/internal/launcher/mpi"
	"github.com/ferry/ferry/internal/settings"
)

// launch holds what the commands that start a program have in common.
type launch struct {
	json      string
	bindRanks bool
	rank      *int
	localRank int
	env       []string // added to this process's own
}

func (l *launch) addFlags(command *cobra.Command, reports bool) {
	f := command.Flags()
	f.SetInterspersed(false) // flags after the program are its own
	f.BoolVar(&l.bindRanks, "device-per-rank", false, "under MPI, make each rank's default device its local rank, modulo the devices")
	addDriverFlag(command)
	if reports {
		f.StringVar(&l.json, "json", "", "write the report to this `file` too; under MPI, each rank adds its number to the name")
	}
}

// driverFlag sets the variable in this process, which the program inherits.
type driverFlag struct{}

func (driverFlag) String() string { return "" }
func (driverFlag) Type() string   { return "name" }

func (driverFlag) Set(text string) error {
	name, err := settings.OneOf(settings.Drivers...)(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return err
	}
	return os.Setenv(settings.Driver, name)
}

func addDriverFlag(command *cobra.Command) {
	command.Flags().Var(driverFlag{}, "driver", "llvm sends all device code through LLVM's runtime, native none, and auto what ferry's drivers cannot run")
}

// prepare checks, before the program runs for hours, that its reports can be written.
func (l *launch) prepare(files ...*string) (err error) {
	if l.rank, err = mpi.Rank(os.Getenv); err != nil {
		return err
	}
	if l.bindRanks {
		if l.localRank, err = mpi.LocalRank(os.Getenv); err != nil {
			return err
		}
	}
	for _, path := range append(files, &l.json) {
		if *path == "" {
			continue
		}
		*path = mpi.FileOf(*path, l.rank)
		if err := checkWritable(*path); err != nil {
			return err
		}
	}
	return nil
}

func checkWritable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		_ = os.Remove(path)
	}
	return file.Close()
}

func (l *launch) environment(program string) []string {
	added := l.env
	if l.bindRanks {
		added = append(added, fmt.Sprint("OMP_DEFAULT_DEVICE=", l.localRank%countDevices(program)))
	}
	return append(slices.DeleteFunc(child.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(added, func(other string) bool { return strings.HasPrefix(other, name+"=") })
	}), added...)
}

// onFerry returns the environment in which a program loads ferry, and the library's path.
func (l *launch) onFerry(program string) (env []string, path string, _ error) {
	dir, err := library.Dir()
	if err != nil {
		return nil, "", err
	}
	env, warning, err := library.EnvironmentFor(program, dir, l.environment(program))
	if warning != "" {
		fmt.Fprintln(os.Stderr, "ferry: warning:", warning)
	}
	return env, filepath.Join(dir, library.Soname), err
}

func isGoProgram(path string) bool {
	_, err := buildinfo.ReadFile(path)
	return err == nil
}

func needsProgram(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name the program to run: ferry %s", command.Use)
	}
	return nil
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) {
		return filepath.Abs(path)
	}
	return "", cannotRun(name, err)
}

func cannotRun(name string, err error) error {
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	status := 126
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = 127
	}
	return &exitError{status, fmt.Errorf("cannot run %q: %w", name, err)}
}

// runToEnd turns the end of a program into the status that a shell would give.
func runToEnd(program *child.Program, name string) error {
	switch status, err := program.Run(); {
	case err != nil:
		return cannotRun(name, err)
	case status.Signaled():
		return &exitError{128 + int(status.Signal()), fmt.Errorf("the program was ended by %s", cmp.Or(unix.SignalName(status.Signal()), status.Signal().String()))}
	case status.ExitStatus() != 0:
		return &exitError{status.ExitStatus(), fmt.Errorf("the program exited with %d", status.ExitStatus())}
	}
	return nil
}
