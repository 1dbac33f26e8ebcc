package main

import (
	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/child"
)

func runCommand() *cobra.Command {
	var l launch
	command := &cobra.Command{
		Use:     "run [flags] [--] PROGRAM [ARGS...]",
		Short:   "Run a program on ferry instead of LLVM's libomptarget",
		Example: "  ferry run ./app --size 100\n  mpirun -n 4 ferry run --device-per-rank ./app",
		Args:    needsProgram,
		RunE:    func(_ *cobra.Command, args []string) error { return l.become(args) },
	}
	l.addFlags(command, false)
	return command
}

// become replaces this process with the program. So its descriptors, signals,
// process number and exit status are the program's, with nothing in between.
func (l *launch) become(args []string) error {
	path, err := findProgram(args[0])
	if err == nil {
		err = l.prepare()
	}
	if err != nil {
		return err
	}
	env, _, err := l.onFerry(path)
	if err != nil {
		return err
	}
	return cannotRun(args[0], child.Become(path, args, env))
}
