// Command ferry runs OpenMP offload programs on ferry's libomptarget.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/library"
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
		Example:       "  ferry run ./app\n  ferry check ./app\n  ferry profile ./app\n  sudo ferry trace ./app",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCommand(), checkCommand(), profileCommand(), traceCommand(), reportCommand(), infoCommand(), &cobra.Command{
		Use: "version", Short: "Print ferry's version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Println("ferry", library.Version()) },
	})
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "ferry:", err)
		if exit, ok := errors.AsType[*exitError](err); ok {
			os.Exit(exit.status)
		}
		os.Exit(2)
	}
}
