package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/library"
	"github.com/ferry/ferry/internal/platform"
	_ "github.com/ferry/ferry/internal/platform/all"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/report/units"
)

func infoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "info",
		Short: "List the devices and the settings in force",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return printInfo(command.OutOrStdout()) },
	}
}

func printInfo(out io.Writer) error {
	var text strings.Builder
	if dir, err := library.Dir(); err != nil {
		fmt.Fprintf(&text, "Library: %v\n", err)
	} else {
		fmt.Fprintf(&text, "Library: %s/%s\n", dir, library.Soname)
	}

	inForce, reader := settings.Read(os.Getenv)
	for _, p := range platform.Open(&platform.Process{Settings: reader}) {
		listDevices(&text, p, inForce)
	}

	text.WriteString("\nSettings:\n")
	var problems []string
	for _, setting := range reader.All {
		value := setting.Value
		if !setting.IsSet {
			value += " (unset)"
		}
		fmt.Fprintf(&text, "  %s\t%s\t%s\n", setting.Name, value, setting.Meaning)
		if setting.Err != nil {
			problems = append(problems, fmt.Sprintf("\nWarning: %v\n", setting.Err))
		}
	}

	return units.WriteColumns(out, text.String()+strings.Join(problems, ""))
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
