package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/child"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

func checkCommand() *cobra.Command {
	var l launch
	var rules []string
	var memory string
	command := &cobra.Command{
		Use:     "check [flags] [--] PROGRAM [ARGS...]",
		Short:   "Find mistakes in how a program maps its data",
		Long:    "Find mistakes in how a program maps its data. The exit status is 1 if there is one, and otherwise the program's.",
		Example: "  ferry check ./app\n  ferry check --ignore leak --ignore solver.c:120 --memory 16GiB --json check.json ./app",
		Args:    needsProgram,
		RunE:    func(_ *cobra.Command, args []string) error { return l.check(args, rules, memory) },
	}
	l.addFlags(command, true)
	command.Flags().StringSliceVar(&rules, "ignore", nil, "silence a kind of finding, a FILE:LINE, or notes")
	command.Flags().StringVar(&memory, "memory", "", "give each host device only this much memory, such as 16GiB")
	return command
}

func (l *launch) check(args, rules []string, memory string) error {
	var silenced []func(*findings.Finding) bool
	for _, rule := range rules {
		silences, err := findings.ParseRule(rule)
		if err != nil {
			return fmt.Errorf("--ignore: %w", err)
		}
		silenced = append(silenced, silences)
	}
	if memory != "" {
		limit, err := humanize.ParseBytes(memory)
		if err != nil || limit == 0 {
			return fmt.Errorf("--memory %q is not a size such as 512MiB", memory)
		}
		l.env = append(l.env, fmt.Sprint(settings.MemoryCap, "=", limit))
	}
	if err := l.prepare(); err != nil {
		return err
	}
	report, outcome := observe[findings.Report](l, args, settings.CheckDir, findings.Header)
	if report == nil {
		return outcome
	}
	for _, silences := range silenced {
		report.Findings = slices.DeleteFunc(report.Findings, silences)
	}
	report.Rank = l.rank
	return errors.Join(l.publish(report), verdict(report), outcome)
}

func verdict(report *findings.Report) error {
	if report.Mistakes() > 0 {
		return &exitError{1, errors.New("the check failed")}
	}
	return nil
}

// observe runs a program, whose processes each leave a report in a folder. It returns their sum, or nil, and how the program ended.
func observe[R any, P mergeable[R]](l *launch, args []string, variable string, header stored.Header) (P, error) {
	path, err := findProgram(args[0])
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ferry")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	l.env = append(l.env, variable+"="+dir)
	env, _, err := l.onFerry(path)
	if err != nil {
		return nil, err
	}
	program, err := child.Hold(path, args, env, false)
	if err != nil {
		return nil, cannotRun(args[0], err)
	}
	outcome := runToEnd(program, args[0])
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, errors.Join(err, outcome, errors.New("there is no report, because the program never loaded ferry, or was ended before it had used a device"))
	}
	sum, _, err := merge[R, P](paths, header)
	return sum, errors.Join(outcome, err)
}
