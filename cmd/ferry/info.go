package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/library"
	"github.com/ferry/ferry/internal/platform"
	_ "github.com/ferry/ferry/internal/platform/all"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/report/units"
)

func infoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "info [flags] [PROGRAM]",
		Short:   "List the devices and the settings in force, or a program's images and their drivers",
		Example: "  ferry info\n  ferry info ./app",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return printInfo(command.OutOrStdout(), args) },
	}
	addDriverFlag(command)
	return command
}

func printInfo(out io.Writer, programs []string) error {
	var text strings.Builder
	dir, missing := library.Dir()
	if missing != nil {
		fmt.Fprintf(&text, "Library: %v\n", missing)
	} else {
		fmt.Fprintf(&text, "Library: %s/%s\n", dir, library.Soname)
	}

	inForce, reader := settings.Read(os.Getenv)
	platforms := platform.Open(&platform.Process{Settings: reader})
	if len(programs) == 0 {
		for _, p := range platforms.Native {
			listDevices(&text, p, inForce)
		}
		text.WriteString("\nOther device code goes to LLVM's runtime: ferry info PROGRAM lists its devices.\n")
		listSettings(&text, reader.All)
		if missing == nil {
			fmt.Fprintf(&text, "\nWhat depends on the insides of Go, glibc or libomp:\n%s", library.Techniques(dir))
		}
	} else if path, err := findFile(programs[0]); err != nil {
		return err
	} else if err = describeProgram(&text, path, platforms, inForce); err != nil {
		return err
	}
	for _, setting := range reader.All {
		if setting.Err != nil {
			fmt.Fprintf(&text, "\nWarning: %v\n", setting.Err)
		}
	}
	return units.WriteColumns(out, text.String())
}

// findFile is findProgram, but also takes a library, which need not be executable.
func findFile(name string) (string, error) {
	if _, err := os.Stat(name); err == nil {
		return filepath.Abs(name)
	}
	return findProgram(name)
}

func listSettings(text *strings.Builder, all []settings.Setting) {
	text.WriteString("\nSettings:\n")
	for _, setting := range all {
		value := setting.Value
		if !setting.IsSet {
			value += " (unset)"
		}
		fmt.Fprintf(text, "  %s\t%s\t%s\n", setting.Name, value, setting.Meaning)
	}
}

func listDevices(text *strings.Builder, p *platform.Instance, inForce settings.Settings) {
	fmt.Fprintf(text, "\nDevices for a program with %s device code:\n", p.Code)
	if inForce.Offload == "disabled" {
		text.WriteString("  none, because OMP_TARGET_OFFLOAD is disabled\n")
		return
	}
	drivers, err := p.Drivers()
	if err != nil {
		fmt.Fprintf(text, "  none: %v\n", err)
	}
	for number, driver := range drivers {
		info := driver.Info()
		fmt.Fprintf(text, "  %d\t%s\t%s\tUID %s\n", number, info.Name, info.Architecture, info.UID)
	}
}
