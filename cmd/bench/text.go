package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/report/units"
)

var columns = []string{"threads", "side", "op/s", "spread", "ferry is", "scaling", "p50", "p99", "p99.9", "memory", "retries/M"}

// rows returns a workload's figures under columns.
func (r *report) rows(w *result) (rows [][]string) {
	for i := range w.Series[0].Points {
		for k := range w.Series {
			s := &w.Series[k]
			p, ratio, retries := &s.Points[i], "", ""
			if k == 0 {
				retries = units.Count(1e6 * float64(p.Retries) / float64(max(p.Ops, 1)))
			} else {
				ratio = units.Count(w.Series[0].Points[i].ratio(p)) + "×"
			}
			rows = append(rows, []string{
				fmt.Sprint(p.Threads), s.Side, units.Count(p.rate()), fmt.Sprintf("±%.0f%%", 100*p.spread()), ratio,
				fmt.Sprintf("%.0f%%", 100*r.efficiency(s, p)), units.Time(p.Latency.Quantile(0.5)), units.Time(p.Latency.Quantile(0.99)),
				units.Time(p.Latency.Quantile(0.999)), units.Bytes(p.PeakBytes), retries,
			})
		}
	}
	return rows
}

func (r *report) machine() string {
	return fmt.Sprintf("%s, %d processors, %s", r.Processor, r.Processors, r.Date)
}

func (r *report) writeTable(out io.Writer) error {
	var text strings.Builder
	line := func(cells ...string) {
		for _, cell := range cells {
			text.WriteString(abi.Printable(cell) + "\t")
		}
		text.WriteString("\n")
	}
	fmt.Fprintln(&text, abi.Printable(r.machine()))
	for i := range r.Results {
		fmt.Fprintf(&text, "\n%s\n", abi.Printable(r.Results[i].Name+": "+r.Results[i].Description))
		line(columns...)
		for _, row := range r.rows(&r.Results[i]) {
			line(row...)
		}
		for _, s := range r.Results[i].Series {
			if s.Trace != nil {
				text.WriteString("\n")
				_ = s.Trace.WriteText(&text) // a Builder does not fail
			}
		}
	}
	for _, note := range append(r.Notes, r.summary()...) {
		fmt.Fprintf(&text, "\n%s\n", abi.Printable(strings.ReplaceAll(note, "\n", "; ")))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

// writeBenchstat writes a line for each run. Its time is that of all threads together, as with b.RunParallel.
func (r *report) writeBenchstat(out io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "cpu: %s\n", abi.Printable(r.Processor))
	for _, note := range r.Notes {
		fmt.Fprintf(&text, "note: %s\n", abi.Printable(note))
	}
	for _, w := range r.Results {
		for _, s := range w.Series {
			for _, p := range s.Points {
				name := abi.Printable(fmt.Sprintf("BenchmarkContention/workload=%s/threads=%d/side=%s", w.Name, p.Threads, s.Side))
				for _, rate := range p.Rates {
					fmt.Fprintf(&text, "%s %d %.2f ns/op %d p99-ns %d peak-B\n", name, p.Ops/uint64(len(p.Rates)), 1e9/rate, p.Latency.Quantile(0.99), p.PeakBytes)
				}
			}
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
