// Command bench measures ferry under contention, beside LLVM's runtime, StarPU and tables with locks.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/tools/report/stored"
)

type options struct {
	workloads []string
	threads   []int
	table     int
	bytes     string
	shared    float64
	device    int
	onTeam    bool
	nullGPU   bool
	duration  time.Duration
	runs      int

	compiler, offload, program string

	benchstat, trace bool
	json, html, from string
}

const (
	maxThreads = 1024
	maxTable   = 100_000_000
	maxBytes   = 1 << 36
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == workerWord {
		serve(os.Args[2:])
		return
	}
	if err := newCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:  "bench",
		Long: "Measure ferry under contention, beside LLVM's runtime, StarPU and tables with locks.\n\nOne operation of each workload is:\n" + listWorkloads(),
		Example: "  bench --html report.html\n  bench --workloads churn,table-churn --threads 1,8,64 --bytes 4KiB-1MiB --shared 0.25\n" +
			"  bench --benchstat --runs 10 > new.txt",
		Args: cobra.NoArgs, SilenceErrors: true, SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	f := command.Flags()
	f.StringSliceVarP(&o.workloads, "workloads", "w", nil, "the workloads to run, or shapes, or all")
	f.IntSliceVarP(&o.threads, "threads", "t", []int{1, 2, max(min(runtime.NumCPU(), maxThreads), 16)}, "the numbers of threads")
	f.IntVar(&o.table, "table", 0, "the number of resident mappings (default: each workload's own)")
	f.StringVar(&o.bytes, "bytes", "", "the size of a range, or the bounds of its sizes, such as 512 or 8-2KiB")
	f.Float64Var(&o.shared, "shared", 0, "the share, from 0 to 1, of input ranges that threads have in common")
	f.IntVar(&o.device, "device", 0, "the device's number")
	f.BoolVar(&o.onTeam, "team", false, "use an OpenMP team, not pthreads")
	f.DurationVarP(&o.duration, "duration", "d", 80*time.Millisecond, "the length of one measurement")
	f.IntVar(&o.runs, "runs", 3, "the measurements of each case, which take turns with those of its peers")
	f.StringVar(&o.compiler, "compiler", "clang-22", "what compiles the OpenMP workloads")
	f.StringVar(&o.offload, "offload", "-fopenmp-targets=x86_64-pc-linux-gnu", "its flags for the device, such as --offload-arch=sm_90")
	f.StringVar(&o.program, "program", "", "a build of the OpenMP workloads, for a machine without the compiler")
	f.BoolVar(&o.nullGPU, "null-gpu", false, "time the runtimes alone, with a program for sm_90 on a CUDA driver that does nothing")
	f.BoolVar(&o.trace, "trace", false, "add what ferry trace shows of one more run; it needs privileges")
	f.BoolVar(&o.benchstat, "benchstat", false, "print Go benchmark lines, not a table")
	f.StringVar(&o.json, "json", "", "write the results to this `file`")
	f.StringVar(&o.html, "html", "", "write a page of plots to this `file`")
	f.StringVar(&o.from, "from", "", "measure nothing, and report the results in this JSON `file`")
	return command
}

func (o *options) run(command *cobra.Command) (err error) {
	var r *report
	if o.from != "" {
		r, err = readReport(o.from)
	} else {
		r, err = o.measure(command)
	}
	if r == nil {
		return err
	}
	write := r.writeTable
	if o.benchstat {
		write = r.writeBenchstat
	}
	if o.json != "" {
		err = errors.Join(err, stored.Write(o.json, r))
	}
	return errors.Join(err, write(command.OutOrStdout()), writeFile(o.html, r.writeHTML))
}

func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// plan checks the flags, and returns the workloads in the shapes that they ask for.
func (o *options) plan(isSet func(flag string) bool) ([]workload, error) {
	o.threads = slices.Compact(slices.Sorted(slices.Values(o.threads)))
	switch {
	case len(o.threads) == 0 || o.threads[0] < 1 || slices.Max(o.threads) > maxThreads:
		return nil, fmt.Errorf("--threads takes numbers from 1 to %d", maxThreads)
	case isSet("table") && (o.table < 1 || o.table > maxTable):
		return nil, fmt.Errorf("--table takes a number from 1 to %d", maxTable)
	case !(o.shared >= 0 && o.shared <= 1):
		return nil, errors.New("--shared takes a share from 0 to 1")
	case o.duration <= 0 || o.runs < 1 || o.device < 0:
		return nil, errors.New("--duration and --runs must be above 0, and --device must not be below")
	}
	if o.nullGPU && !isSet("offload") {
		o.offload = nullGPUOffload
	}
	if o.nullGPU && len(o.workloads) == 0 {
		o.workloads = slices.Clone(nullGPUWorkloads)
	}
	chosen, err := chooseWorkloads(o.workloads)
	for i := 0; i < len(chosen) && err == nil; i++ {
		s := &chosen[i].Shape
		if isSet("table") {
			s.Table = o.table
		}
		if isSet("shared") {
			s.Shared = o.shared
		}
		if isSet("bytes") {
			s.MinBytes, s.MaxBytes, err = parseSizes(o.bytes)
		}
	}
	return chosen, err
}

func parseSizes(text string) (least, most uint64, _ error) {
	first, last, isSpan := strings.Cut(text, "-")
	if !isSpan {
		last = first
	}
	least, err := humanize.ParseBytes(strings.TrimSpace(first))
	most, lastErr := humanize.ParseBytes(strings.TrimSpace(last))
	if err != nil || lastErr != nil || least < 1 || most < least || most > maxBytes {
		return 0, 0, fmt.Errorf("--bytes %q is not a size from 1 to 64GiB, or two in order, as in 8-2KiB", text)
	}
	return least, most, nil
}
