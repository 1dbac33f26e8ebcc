package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/mpi"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

// A checkRun is one use of ferry check.
type checkRun struct {
	launch
	judge    judge
	memory   string
	thorough bool
	gdb      debugger
}

func checkCommand() *cobra.Command {
	var c checkRun
	command := &cobra.Command{
		Use:   "check [flags] [--] PROGRAM [ARGS...]",
		Short: "Find mistakes in how a program maps its data",
		Long:  "Find mistakes in how a program maps its data. The exit status is 1 if there is one, and otherwise the program's.",
		Example: "  ferry check ./app\n  ferry check --ignore leak --ignore solver.c:120 --memory 16GiB --json check.json ./app\n" +
			"  ferry check --suppressions ferry.supp --fail-on no-offload --error-exitcode 42 --sarif check.sarif ./app",
		Args: needsProgram,
		RunE: func(_ *cobra.Command, args []string) error { return c.run(args) },
	}
	c.addFlags(command, true)
	c.judge.addFlags(command)
	f := command.Flags()
	f.StringVar(&c.memory, "memory", "", "give each host device only this much memory, such as 16GiB")
	f.BoolVar(&c.thorough, "thorough", false, "check everything, however long it takes")
	f.StringVar(&c.gdb.commandLine, "gdb", "", "stop in gdb at each error; after =, give its `command`")
	f.Lookup("gdb").NoOptDefVal = "gdb"
	return command
}

func (c *checkRun) run(args []string) error {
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
	c.env = append(c.env, mpi.OwnCopies(os.Getenv)...)
	if err := c.prepare(); err != nil {
		return err
	}
	if err := c.judge.prepare(c.rank, c.json); err != nil {
		return err
	}
	if c.gdb.commandLine != "" {
		if err := c.gdb.check(); err != nil {
			return err
		}
		c.gdb.stopsAt, c.env = c.judge.deservesAStop, append(c.env, settings.Debugger+"=1")
	}
	report, outcome := c.collect(args)
	if report == nil {
		return outcome
	}
	report.Rank = c.rank
	c.judge.suppressions.Apply(report)
	if report.Processes == nil {
		return c.concludeWithoutReport(report, outcome)
	}
	return errors.Join(c.publish(report), c.judge.conclude(report, outcome), outcome)
}

// concludeWithoutReport prints no count of findings, which would look like a pass. It does write the files, so that older ones do not stay.
func (c *checkRun) concludeWithoutReport(empty *findings.Report, outcome error) (err error) {
	missing := fmt.Errorf("no region reached a device: %w.\n%s", errNoReport, findings.NoRegionCauses)
	if c.judge.policy.NeedsReport() {
		outcome = errors.Join(outcome, missing)
	} else {
		fmt.Fprintln(os.Stderr, "ferry: warning:", missing)
	}
	if c.json != "" {
		err = stored.Write(c.json, empty)
	}
	return errors.Join(err, c.judge.conclude(empty, outcome), outcome)
}

// collect returns the sum of the reports of the program's processes, or nil after an error of its own, and how the program ended.
func (c *checkRun) collect(args []string) (*findings.Report, error) {
	folder, err := newReportFolder()
	if err != nil {
		return nil, err
	}
	defer folder.remove()
	if c.gdb.commandLine != "" {
		end, err := c.gdb.listen(folder)
		if err != nil {
			return nil, err
		}
		defer end()
	}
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
