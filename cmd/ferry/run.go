package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/library"
)

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "run [--] PROGRAM [ARGS...]",
		Short:   "Run a program on ferry instead of LLVM's libomptarget",
		Example: "  ferry run ./app --size 100",
		Args:    needsProgram,
		RunE:    func(_ *cobra.Command, args []string) error { return become(args) },
	}
	command.Flags().SetInterspersed(false) // flags after the program are its own
	return command
}

func needsProgram(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name the program to run: ferry %s", command.Use)
	}
	return nil
}

// become replaces this process with the program. So its descriptors, signals,
// process number and exit status are the program's, with nothing in between.
func become(args []string) error {
	dir, err := library.Dir()
	if err != nil {
		return err
	}
	env, err := library.Environment(dir, os.Environ())
	if err != nil {
		return err
	}
	path, err := exec.LookPath(args[0])
	if err == nil || errors.Is(err, exec.ErrDot) {
		err = syscall.Exec(path, args, env)
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	status := 126
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = 127
	}
	return &exitError{status, fmt.Errorf("cannot run %q: %w", args[0], err)}
}
