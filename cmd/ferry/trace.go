package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/launcher/child"
	"github.com/ferry/ferry/internal/launcher/library"
	"github.com/ferry/ferry/internal/trace"
)

type traceOptions struct {
	trace.Options
	launch
	interval time.Duration
}

func traceCommand() *cobra.Command {
	var o traceOptions
	command := &cobra.Command{
		Use:   "trace [flags] {[--] PROGRAM [ARGS...] | -p PID}",
		Short: "Show where threads lose time in ferry or in LLVM's runtime",
		Example: "  sudo ferry trace --runtime llvm ./app   # what the table's lock costs today\n" +
			"  sudo ferry trace ./app                  # the same program on ferry\n  sudo ferry trace -p 4242 --interval 2s",
		RunE: func(command *cobra.Command, args []string) error {
			switch o.Runtime = strings.ToLower(o.Runtime); {
			case command.Flags().Changed("pid") == (len(args) > 0):
				return errors.New("name either a program to run or, with -p, a process")
			case o.Runtime != "" && o.Runtime != trace.Ferry && o.Runtime != trace.LLVM:
				return fmt.Errorf("--runtime is ferry or llvm, not %q", o.Runtime)
			case o.interval < 0:
				return errors.New("--interval is negative")
			}
			return o.run(args)
		},
	}
	o.addFlags(command, true)
	f := command.Flags()
	f.IntVarP(&o.PID, "pid", "p", 0, "trace a process that is running, until it ends or Ctrl-C")
	f.StringVar(&o.Runtime, "runtime", "", "ferry or llvm (default: ferry for a program, and detected for a process)")
	f.DurationVar(&o.interval, "interval", 0, "also print the report so far this often")
	f.BoolVar(&o.Exact, "exact", false, "count every one of ferry's events, however much that slows the program")
	return command
}

func (o *traceOptions) run(args []string) (err error) {
	if err = o.prepare(); err != nil {
		return err
	}
	var program *child.Program
	if len(args) > 0 {
		if program, err = o.hold(args); err != nil {
			return err
		}
	}
	tracer, err := trace.Attach(o.Options)
	if err != nil {
		return err
	}
	interrupts, ended := make(chan os.Signal, 1), make(chan error, 1)
	if program != nil {
		go func() { ended <- runToEnd(program, args[0]) }()
	} else {
		signal.Notify(interrupts, slices.DeleteFunc([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}, signal.Ignored)...)
		go func() { ended <- awaitProcess(o.PID) }()
	}
	var outcome error
	for ticks, waiting := time.Tick(o.interval), true; waiting; {
		select {
		case outcome = <-ended:
			waiting = false
		case <-interrupts:
			waiting = false
		case <-ticks:
			err = errors.Join(err, o.report(tracer))
		}
	}
	return errors.Join(err, o.report(tracer), tracer.Close(), outcome)
}

func (o *traceOptions) report(tracer *trace.Tracer) error {
	r, err := tracer.Report()
	r.Rank = o.rank
	return errors.Join(err, o.publish(r))
}

func awaitProcess(pid int) error {
	process, err := unix.PidfdOpen(pid, 0)
	for err == nil || errors.Is(err, unix.EINTR) {
		if _, err = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1); err == nil {
			return nil
		}
	}
	return fmt.Errorf("wait for process %d: %w", pid, err)
}

// hold gives the program its process number. It starts once the tracer is attached to that.
func (o *traceOptions) hold(args []string) (*child.Program, error) {
	path, err := findProgram(args[0])
	if err != nil {
		return nil, err
	}
	env, runtime := o.environment(path), ""
	if o.Runtime == trace.LLVM {
		runtime, err = library.LoadedBy(path, env)
	} else if o.Runtime = trace.Ferry; !isGoProgram(path) {
		env, runtime, err = o.onFerry(path)
	}
	if err != nil {
		return nil, err
	}
	program, err := child.Hold(path, args, env, true)
	if err != nil {
		return nil, cannotRun(args[0], err)
	}
	o.PID, o.Files = program.PID, []string{filepath.Clean(path), runtime}
	return program, nil
}
