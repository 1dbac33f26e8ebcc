package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/profile"
	"github.com/ferry/ferry/internal/tools/profile/page"
)

type profiling struct {
	launch
	timeline, html string
	isExact        bool
}

func profileCommand() *cobra.Command {
	var p profiling
	command := &cobra.Command{
		Use:     "profile [flags] [--] PROGRAM [ARGS...]",
		Short:   "Show where a program's offload time goes, and what of it is wasted",
		Example: "  ferry profile ./app\n  ferry profile --html profile.html ./app\n  ferry profile --timeline timeline.json ./app   # for Perfetto",
		Args:    needsProgram,
		RunE:    func(_ *cobra.Command, args []string) error { return p.run(args) },
	}
	p.addFlags(command, true)
	command.Flags().StringVar(&p.timeline, "timeline", "", "write a trace that Perfetto opens to this `file`")
	addPageFlag(command, &p.html)
	command.Flags().BoolVar(&p.isExact, "exact", false, "read every byte of every transfer, however long that takes")
	return command
}

func (p *profiling) run(args []string) error {
	if err := p.prepare(&p.timeline, &p.html); err != nil {
		return err
	}
	if err := p.startTimeline(); err != nil {
		return err
	}
	if p.isExact {
		p.env = append(p.env, settings.ExactProfile+"=1")
	}
	launched := time.Now()
	report, outcome := observe[profile.Report](&p.launch, args, settings.ProfileDir, profile.Header)
	if report == nil {
		return outcome
	}
	report.Rank = p.rank
	report.BeganAfter(launched)
	report.Sort()
	return errors.Join(p.publish(report), writePage(p.html, report), outcome)
}

func (p *profiling) startTimeline() error {
	if p.timeline == "" {
		return nil
	}
	path, err := filepath.Abs(p.timeline)
	if err != nil {
		return err
	}
	ticket, err := profile.StartTimeline(path)
	p.env = append(p.env, "LIBOMPTARGET_PROFILE="+path, settings.TimelineTicket+"="+ticket)
	return err
}

func addPageFlag(command *cobra.Command, path *string) {
	command.Flags().StringVar(path, "html", "", "write a page with the profile's summary, waste and timeline to this `file`")
}

// addMergedPage gives --html to the command that merges reports.
func addMergedPage(command *cobra.Command) {
	var html string
	addPageFlag(command, &html)
	printAll := command.RunE
	command.RunE = func(command *cobra.Command, paths []string) error {
		if html == "" {
			return printAll(command, paths)
		}
		sum, _, err := merge[profile.Report](paths, profile.Header)
		if err != nil {
			return fmt.Errorf("--html: %w", err)
		}
		if err := printAll(command, paths); err != nil {
			return err
		}
		return writePage(html, sum)
	}
}

// writePage does nothing without a path.
func writePage(path string, report *profile.Report) error {
	if path == "" {
		return nil
	}
	text, err := page.Of(report)
	if err == nil {
		err = os.WriteFile(path, text, 0o666)
	}
	if err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	return nil
}
