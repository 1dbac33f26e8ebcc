package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/library"
)

//go:embed openmp nullgpu starpu
var sources embed.FS

// A side is a runtime or a table, with the command that runs a workload on it.
type side struct {
	name    string
	command []string
	env     []string
}

// The names of the two runtimes' sides.
const ours, llvm = "ferry", "LLVM"

// A sideError is the failure of one side in a measurement.
type sideError struct {
	side    string
	threads int
	err     error
}

func (e *sideError) Error() string {
	return fmt.Sprintf("%s with %d threads: %v", e.side, e.threads, e.err)
}
func (e *sideError) Unwrap() error { return e.err }

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// measure returns what it has measured even if it fails.
func (o *options) measure(command *cobra.Command) (*report, error) {
	chosen, err := o.plan(command.Flags().Changed)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "ferry-bench")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	r := &report{Header: header, Date: time.Now().UTC().Format(time.DateOnly), Processor: processorName(), Processors: runtime.NumCPU()}
	if err := os.CopyFS(scratch, sources); err != nil {
		return nil, err
	}
	var runtimes, schedulers []side
	if slices.ContainsFunc(chosen, func(w workload) bool { return w.isGraph() }) {
		if schedulers, err = starPUSides(scratch); err != nil {
			r.Notes = append(r.Notes, fmt.Sprint("StarPU is left out: ", err))
		}
	}
	if slices.ContainsFunc(chosen, func(w workload) bool { return w.isOpenMP() }) {
		switch runtimes, err = o.openMPSides(scratch); {
		case err != nil && o.nullGPU && len(runtimes) == 0:
			return nil, err
		case err != nil:
			r.Notes = append(r.Notes, err.Error())
		}
		if o.nullGPU {
			r.Notes = append(r.Notes, nullGPUNote)
		}
	}
	bar := progressbar.NewOptions(len(chosen)*len(o.threads)*o.runs, progressbar.OptionSetWriter(command.ErrOrStderr()),
		progressbar.OptionClearOnFinish(), progressbar.OptionSetPredictTime(false), progressbar.OptionThrottle(200*time.Millisecond))
	defer func() { _ = bar.Finish() }()
	for _, w := range chosen {
		sides := runtimes
		if w.isGraph() {
			sides = append(goSides(&w), schedulers...)
		} else if !w.isOpenMP() {
			sides = goSides(&w)
		}
		bar.Describe(fmt.Sprintf("%-13s", w.Name))
		progress := func() { _ = bar.Add(1) }
		result, err := o.compare(w, sides, progress)
		if failure, ok := errors.AsType[*sideError](err); ok && failure.side == llvm { // its kernels can crash libomp
			r.Notes = append(r.Notes, fmt.Sprintf("LLVM is left out of %s: %s", w.Name, firstLine(err.Error())))
			result, err = o.compare(w, sides[:1], progress)
		}
		if err != nil {
			return r, fmt.Errorf("%s: %w", w.Name, err)
		} else if len(sides) > 0 {
			r.Results = append(r.Results, result)
		}
	}
	return r, nil
}

// compare runs the sides in turn, so that the machine's noise falls on all alike.
func (o *options) compare(w workload, sides []side, progress func()) (r result, _ error) {
	r.workload = w
	workers := make([]*worker, len(sides))
	for i, s := range sides {
		var err error
		if workers[i], err = o.start(s, &w); err != nil {
			return r, err
		}
		defer workers[i].stop()
		r.Series = append(r.Series, series{Side: s.name})
	}
	for _, threads := range o.threads {
		points := make([]point, len(sides))
		for range o.runs {
			for i, worker := range workers {
				if err := worker.measure(threads, o.duration, &points[i]); err != nil {
					return r, &sideError{sides[i].name, threads, err}
				}
			}
			progress()
		}
		for i := range points {
			r.Series[i].Points = append(r.Series[i].Points, points[i])
		}
	}
	for i := 0; o.trace && i < len(sides); i++ {
		if sides[i].name == ours || w.isOpenMP() {
			var err error
			if r.Series[i].Trace, err = workers[i].trace(slices.Max(o.threads), max(o.duration, time.Second/2)); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}

// openMPSides returns the runtimes that can be measured, and why any cannot.
func (o *options) openMPSides(scratch string) ([]side, error) {
	program := o.program
	dir, err := library.Dir()
	if err == nil && program == "" {
		program, err = o.compile(scratch, dir)
	}
	env := append(os.Environ(), "OMP_TARGET_OFFLOAD=mandatory")
	if err == nil && o.nullGPU {
		env, err = withNullDriver(scratch, env)
	}
	onFerry, envErr := library.Environment(dir, env)
	if err = errors.Join(err, envErr); err != nil {
		return nil, fmt.Errorf("the OpenMP workloads are left out: %w", err)
	}
	sides := []side{{ours, []string{program}, onFerry}, {llvm, []string{program}, env}}
	if o.nullGPU {
		err = linkLLVM22(scratch, program)
	}
	if err == nil {
		err = o.probeLLVM(sides[1])
	}
	if err != nil {
		return sides[:1], fmt.Errorf("LLVM's runtime is left out: %w", err)
	}
	return sides, nil
}

func (o *options) probeLLVM(s side) error {
	probe, err := o.start(s, &workload{Name: "present", Shape: shape{1, 8, 8, 0}})
	if err != nil {
		return err
	}
	if probe.stop(); probe.isFerry {
		return errors.New("the loader finds ferry in its place")
	}
	return nil
}

func (o *options) compile(scratch, libraryDir string) (string, error) {
	program := filepath.Join(scratch, "workloads")
	args := []string{"-O2", "-fopenmp", filepath.Join(scratch, "openmp", "workloads.c"), "-L" + libraryDir, "-o", program}
	if output, err := exec.Command(o.compiler, append(args, strings.Fields(o.offload)...)...).CombinedOutput(); err != nil {
		if err = errors.Join(err, asError(output)); o.nullGPU {
			err = errors.Join(err, errors.New(nullGPUAdvice))
		}
		return "", fmt.Errorf("LLVM's compiler cannot build them: %w", err)
	}
	return program, nil
}

func asError(output []byte) error {
	if text := strings.TrimSpace(string(output)); text != "" {
		return errors.New(text)
	}
	return nil
}

func processorName() string { return field("/proc/cpuinfo", "model name") }

// field returns the value of a "name: value" line in a file of /proc, or "".
func field(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
