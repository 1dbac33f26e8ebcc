package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/findings"
)

// A checkRun is one use of ferry check.
type checkRun struct {
	launch
	rules    []string
	memory   string
	thorough bool
}

func checkCommand() *cobra.Command {
	var c checkRun
	command := &cobra.Command{
		Use:     "check [flags] [--] PROGRAM [ARGS...]",
		Short:   "Find mistakes in how a program maps its data",
		Long:    "Find mistakes in how a program maps its data. The exit status is 1 if there is one, and otherwise the program's.",
		Example: "  ferry check ./app\n  ferry check --ignore leak --ignore solver.c:120 --memory 16GiB --json check.json ./app",
		Args:    needsProgram,
		RunE:    func(_ *cobra.Command, args []string) error { return c.run(args) },
	}
	c.addFlags(command, true)
	f := command.Flags()
	f.StringSliceVar(&c.rules, "ignore", nil, "silence a kind of finding, a FILE:LINE, or notes")
	f.StringVar(&c.memory, "memory", "", "give each host device only this much memory, such as 16GiB")
	f.BoolVar(&c.thorough, "thorough", false, "check everything, however long it takes")
	return command
}

func (c *checkRun) run(args []string) error {
	var silenced []func(*findings.Finding) bool
	for _, rule := range c.rules {
		silences, err := findings.ParseRule(rule)
		if err != nil {
			return fmt.Errorf("--ignore: %w", err)
		}
		silenced = append(silenced, silences)
	}
	if c.memory != "" {
		limit, err := humanize.ParseBytes(c.memory)
		if err != nil || limit == 0 {
			return fmt.Errorf("--memory %q is not a size such as 512MiB", c.memory)
		}
		c.env = append(c.env, fmt.Sprint(settings.MemoryCap, "=", limit))
	}
	if c.thorough {
		c.env = append(c.env, settings.Thorough+"=1")
	}
	if err := c.prepare(); err != nil {
		return err
	}
	report, outcome := c.collect(args)
	if report == nil {
		return outcome
	} else if report.Processes == nil {
		return errors.Join(outcome, fmt.Errorf("no region reached a device: %w.\n%s", errNoReport, findings.NoRegionCauses))
	}
	for _, silences := range silenced {
		report.Findings = slices.DeleteFunc(report.Findings, silences)
	}
	report.Rank = c.rank
	return errors.Join(c.publish(report), verdict(report), outcome)
}

// collect returns the sum of the reports of the program's processes, or nil after an error of its own, and how the program ended.
func (c *checkRun) collect(args []string) (*findings.Report, error) {
	folder, err := newReportFolder()
	if err != nil {
		return nil, err
	}
	defer folder.remove()
	program, err := c.hold(args, settings.CheckDir+"="+folder.path)
	if err != nil {
		return nil, err
	}
	outcome := runToEnd(program, args[0])
	paths, err := folder.reports()
	if err != nil {
		return nil, errors.Join(outcome, err)
	}
	sum := new(findings.Report)
	for _, path := range paths {
		part, err := findings.ReadJournal(path)
		if err != nil {
			return nil, errors.Join(outcome, err)
		}
		sum.Merge(part)
	}
	if paths == nil {
		sum.Merge(&findings.Report{Coverage: new(findings.Coverage)})
	}
	return sum, outcome
}

func verdict(report *findings.Report) error {
	if report.Mistakes() > 0 {
		return &exitError{1, errors.New("the check failed")}
	}
	return nil
}
