// Command ferry runs OpenMP offload programs on ferry's libomptarget.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// An exitError carries the exit status that a shell would give for the failure.
type exitError struct {
	status int
	error
}

func main() {
	root := &cobra.Command{
		Use:           "ferry",
		Short:         "Run OpenMP offload programs on ferry's runtime",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(), checkCommand(), profileCommand(), traceCommand(), reportCommand(), infoCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "ferry:", err)
		if exit, ok := errors.AsType[*exitError](err); ok {
			os.Exit(exit.status)
		}
		os.Exit(2)
	}
}
