// Package profile sums the runtime's work by directive and variable, and finds the work that was wasted.
package profile

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/stored"
	"github.com/ferry/ferry/internal/tools/report/units"
)

// Header starts the file of a Report.
var Header = stored.Header{Kind: "profile", Version: 1}

// A Report covers all threads. Times are in nanoseconds, and are summed over the threads.
type Report struct {
	stored.Header
	Complete bool           `json:"complete"`  // the program's last work is in it
	Peak     map[int]uint64 `json:"peakBytes"` // by device
	Rows     []Row          `json:"rows"`
}

// A Row sums one kind of work, of one directive and one variable.
type Row struct {
	Kind     string     `json:"kind"`
	At       event.Line `json:"at"`
	Variable string     `json:"variable,omitempty"`
	Calls    uint64     `json:"calls"`
	Time     uint64     `json:"time"`
	Bytes    uint64     `json:"bytes"`
}

// The kinds of work. A directive's time includes that of the others.
const (
	directive = "directive"
	kernel    = "kernel"
	upload    = "upload"
	download  = "download"
	allocate  = "allocate"
	onDevice  = "device copy"
)

// The kinds of waste. The same work is also in a row of its own kind.
const (
	duplicate  = "duplicate upload"
	roundTrip  = "round trip"
	unused     = "unused upload"
	reallocate = "repeated allocation"
)

var repairs = map[string]string{
	duplicate:  "the device had been given these bytes before: map them once, in a target data region around this directive",
	roundTrip:  "the same bytes had just gone the other way: keep the data on the device, or copy in one direction only",
	unused:     "no kernel ran before they were overwritten or unmapped: use map(alloc:), or drop the update",
	reallocate: "the same block is allocated again and again: keep it, with target enter data map(alloc:)",
}

// Merge adds another process's work. A peak is that of one process.
func (r *Report) Merge(other *Report) {
	if r.Peak == nil {
		r.Header, r.Peak, r.Complete = Header, map[int]uint64{}, true
	}
	for device, bytes := range other.Peak {
		r.Peak[device] = max(r.Peak[device], bytes)
	}
	r.Complete = r.Complete && other.Complete
	r.setRows(append(r.Rows, other.Rows...))
}

// setRows folds the rows that differ only in their sums, and puts the longest first.
func (r *Report) setRows(rows []Row) {
	index := map[Row]int{}
	r.Rows = []Row{}
	for _, row := range rows {
		key := Row{Kind: row.Kind, At: row.At, Variable: row.Variable}
		if _, known := index[key]; !known {
			index[key], r.Rows = len(r.Rows), append(r.Rows, key)
		}
		r.Rows[index[key]].add(row)
	}
	slices.SortStableFunc(r.Rows, func(a, b Row) int { return cmp.Compare(b.Time, a.Time) })
}

func (r *Row) add(o Row) { r.Calls, r.Time, r.Bytes = r.Calls+o.Calls, r.Time+o.Time, r.Bytes+o.Bytes }

// Totals returns the sums of the directives, the kernels and the transfers.
func (r *Report) Totals() (directives, kernels, transfers Row) {
	for _, row := range r.Rows {
		switch row.Kind {
		case directive:
			directives.add(row)
		case kernel:
			kernels.add(row)
		case upload, download:
			transfers.add(row)
		}
	}
	return directives, kernels, transfers
}

const shownRows = 12

// WriteText writes the report as one page.
func (r *Report) WriteText(out io.Writer) error {
	var text strings.Builder
	directives, kernels, transfers := r.Totals()
	fmt.Fprintf(&text, "ferry profile: %d directives in %s, of which kernels %s and transfers %s (%s)\n",
		directives.Calls, units.Time(directives.Time), units.Time(kernels.Time), units.Time(transfers.Time), units.Bytes(transfers.Bytes))
	for _, device := range slices.Sorted(maps.Keys(r.Peak)) {
		fmt.Fprintf(&text, "Peak memory of device %d: %s\n", device, units.Bytes(r.Peak[device]))
	}
	r.writeRows(&text, "Directives", func(kind string) bool { return kind == directive || kind == kernel })
	r.writeRows(&text, "Variables", func(kind string) bool { return kind != directive && kind != kernel && repairs[kind] == "" })
	waste := r.writeRows(&text, "Waste", func(kind string) bool { return repairs[kind] != "" })
	for i, row := range waste {
		if !slices.ContainsFunc(waste[:i], func(other Row) bool { return other.Kind == row.Kind }) {
			fmt.Fprintf(&text, "%s: %s.\n", row.Kind, repairs[row.Kind])
		}
	}
	if len(waste) == 0 {
		text.WriteString("\nNo waste was found.\n")
	}
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.At.Line == 0 }) {
		text.WriteString("\nCompile with -g to see variables and source lines.\n")
	}
	if !r.Complete {
		text.WriteString("\nThe program ended without warning, so its last work is missing.\n")
	}
	return units.WriteColumns(out, text.String())
}

func (r *Report) writeRows(text *strings.Builder, title string, belongs func(kind string) bool) (shown []Row) {
	rows := slices.DeleteFunc(slices.Clone(r.Rows), func(row Row) bool { return !belongs(row.Kind) })
	if shown = rows[:min(len(rows), shownRows)]; len(rows) > 0 {
		fmt.Fprintf(text, "\n%s\ttime\tcalls\tbytes\tdirective\n", title)
	}
	for _, row := range shown {
		name := row.Kind
		if row.Kind == directive {
			name = row.At.What
		} else if row.Variable != "" {
			name += " of " + row.Variable
		}
		fmt.Fprintf(text, "  %s\t%s\t%d\t%s\t%s\n", abi.Printable(name), units.Time(row.Time), row.Calls, units.Bytes(row.Bytes), row.At.Where())
	}
	if len(rows) > len(shown) {
		fmt.Fprintf(text, "  and %d more, which the JSON report has\n", len(rows)-len(shown))
	}
	return shown
}
