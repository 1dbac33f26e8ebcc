package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ferry/ferry/internal/tools/report/histogram"
	"github.com/ferry/ferry/internal/trace"
)

// A worker is a process that runs one workload on one side. It prepares its table
// once. Then, for each line "THREADS NANOSECONDS" that it reads, it measures and
// prints a sample as JSON. On ferry a line with the table's retries comes first.
//
// It is stopped between measurements, because idle OpenMP threads spin.
type worker struct {
	process *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Scanner
	stderr  bytes.Buffer
	retries uint64
	isFerry bool
}

type sample struct {
	Ops         uint64              `json:"ops"`
	Nanoseconds uint64              `json:"nanoseconds"`
	Latency     histogram.Histogram `json:"latency"`
}

const retriesLine = "Table retries %d"

func (o *options) start(s side, load *workload) (*worker, error) {
	args := strings.Fields(fmt.Sprintln(load.Name, load.Shape.Table, load.Shape.MinBytes, load.Shape.MaxBytes, load.Shape.Shared, o.device, o.onTeam))
	w := &worker{process: exec.Command(s.command[0], slices.Concat(s.command[1:], args)...)}
	w.process.Env, w.process.Stderr = s.env, &w.stderr
	w.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a stopped worker would never see its input end
	output, err := w.process.StdoutPipe()
	if err == nil {
		w.input, err = w.process.StdinPipe()
	}
	if err == nil {
		err = w.process.Start()
	}
	if err != nil {
		return nil, err
	}
	w.output = bufio.NewScanner(output)
	return w, w.measure(1, o.duration/4, new(point)) // warms up
}

func (w *worker) measure(threads int, duration time.Duration, p *point) error {
	_ = w.process.Process.Signal(syscall.SIGCONT) // a worker that has ended shows below
	_, _ = fmt.Fprintln(w.input, threads, duration.Nanoseconds())
	for w.output.Scan() {
		var retries uint64
		if _, err := fmt.Sscanf(strings.TrimSpace(w.output.Text()), retriesLine, &retries); err == nil {
			p.Retries, w.retries, w.isFerry = p.Retries+retries-w.retries, retries, true
		}
		var s sample
		if json.Unmarshal(w.output.Bytes(), &s) == nil && s.Ops > 0 {
			p.add(threads, &s, w.takePeakMemory())
			return w.process.Process.Signal(syscall.SIGSTOP)
		}
	}
	return errors.Join(w.process.Wait(), asError(w.stderr.Bytes()), w.output.Err(), errors.New("it gave no result"))
}

func (w *worker) trace(threads int, duration time.Duration) (*trace.Report, error) {
	tracer, err := trace.Attach(trace.Options{PID: w.process.Process.Pid})
	if err != nil {
		return nil, err
	}
	err = w.measure(threads, duration, new(point))
	r, readErr := tracer.Report()
	return r, errors.Join(err, readErr, tracer.Close())
}

// takePeakMemory returns the most resident bytes since the last call.
func (w *worker) takePeakMemory() (kibibytes uint64) {
	dir := fmt.Sprint("/proc/", w.process.Process.Pid)
	_, _ = fmt.Sscan(field(dir+"/status", "VmHWM"), &kibibytes)
	_ = os.WriteFile(dir+"/clear_refs", []byte("5"), 0)
	return kibibytes << 10
}

func (w *worker) stop() {
	_ = w.process.Process.Kill()
	_ = w.process.Wait()
}
