package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/profile"
)

func profileCommand() *cobra.Command {
	var l launch
	var timeline string
	command := &cobra.Command{
		Use:     "profile [flags] [--] PROGRAM [ARGS...]",
		Short:   "Show where a program's offload time goes, and what of it is wasted",
		Example: "  ferry profile ./app\n  ferry profile --timeline timeline.json ./app   # for Perfetto",
		Args:    needsProgram,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := l.prepare(&timeline); err != nil {
				return err
			}
			if timeline != "" {
				path, err := filepath.Abs(timeline)
				if err != nil {
					return err
				}
				l.env = append(l.env, "LIBOMPTARGET_PROFILE="+path)
			}
			report, outcome := observe[profile.Report](&l, args, settings.ProfileDir, profile.Header)
			if report == nil {
				return outcome
			}
			report.Rank = l.rank
			return errors.Join(l.publish(report), outcome)
		},
	}
	l.addFlags(command, true)
	command.Flags().StringVar(&timeline, "timeline", "", "write a trace that Perfetto opens to this `file`")
	return command
}
