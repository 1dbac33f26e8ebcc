package profile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/units"
)

// A Summary is a report as people read it, in text or on a page.
type Summary struct {
	Headline string
	Parts    []Part // none if the elapsed time is unknown
	Savings  []Part // by kind of waste
	// TimeTitle heads the times of the entries.
	TimeTitle                    string
	Waste, Directives, Variables []Entry
	Notes                        []string
}

// A Part is some of the elapsed time.
type Part struct {
	Name, Remark string
	Time         uint64
	Share        Share
}

// A Share is a percentage.
type Share float64

func (s Share) String() string {
	if 0 < s && s < 0.05 {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", float64(s))
}

func shareOf(part, whole uint64) Share { return Share(100 * float64(part) / float64(max(whole, 1))) }

// An Entry is a row of a table.
type Entry struct {
	Row
	Title    string
	Path     []event.Line // its stack
	Share    Share
	InKernel uint64 // of a directive's time
}

var repairs = map[string]string{
	duplicate:  "the device had these bytes before: map them once, in a target data region around the directive",
	roundTrip:  "the same bytes had just gone the other way: keep them on the device, or copy in one direction only",
	unused:     "no kernel ran before they were overwritten or unmapped: use map(alloc:), or drop the update",
	reallocate: "the same block is allocated again and again: keep it, with target enter data map(alloc:)",
}

// Parts returns parts that add up to the elapsed time.
func (t Times) Parts() []Part {
	parts := []Part{
		{Name: "kernels", Time: t.Kernels},
		{Name: "transfers", Time: t.Transfers},
		{Name: "runtime", Time: t.Runtime, Remark: "lookups, allocations, loading of images, and waits for other threads"},
		{Name: "profiler", Time: t.Profiler, Remark: "left out of the other figures"},
		{Name: "host", Time: t.host(), Remark: "no directive was under way"},
	}
	for i := range parts {
		parts[i].Share = shareOf(parts[i].Time, t.Elapsed)
	}
	return parts
}

// Summarize sorts the report too.
func (r *Report) Summarize() *Summary {
	r.Sort()
	var total Times
	overlapped := r.Untimed > 0
	for _, p := range r.Processes {
		total = Times{total.Elapsed + p.Elapsed, total.Kernels + p.Kernels, total.Transfers + p.Transfers, total.Runtime + p.Runtime, total.Profiler + p.Profiler}
		overlapped = overlapped || p.Overlapped
	}
	s := &Summary{TimeTitle: "time"}
	if overlapped || len(r.Processes) > 1 {
		s.TimeTitle = "summed time"
	}
	s.setEntries(r, total.Elapsed)
	directives, kernels, transfers := r.Totals()
	if r.Untimed > 0 || len(r.Processes) == 0 {
		s.Headline = fmt.Sprintf("%d directives in %s, summed over threads, of which kernels %s and transfers %s (%s)",
			directives.Calls, units.Time(directives.Time), units.Time(kernels.Time), units.Time(transfers.Time), units.Bytes(transfers.Bytes))
		s.setSavings(func(e Entry) uint64 { return e.Time }, 0)
	} else {
		s.Parts = total.Parts()
		s.Parts[1].Remark = units.Bytes(transfers.Bytes)
		s.Headline = r.headline(directives.Calls, s.setSavings(func(e Entry) uint64 { return e.Elapsed }, total.Elapsed), total.Elapsed)
	}
	s.Notes = r.notes(s, total, overlapped)
	return s
}

func (r *Report) headline(directives, saved, elapsed uint64) string {
	run, saving := units.Time(elapsed)+" elapsed", fmt.Sprintf("%s (%s)", units.Time(saved), shareOf(saved, elapsed))
	if n := len(r.Processes); n > 1 {
		longest := slices.MaxFunc(r.Processes, func(a, b Process) int { return cmp.Compare(a.Elapsed, b.Elapsed) })
		run, saving = fmt.Sprintf("%d processes, %s elapsed in the longest", n, units.Time(longest.Elapsed)), fmt.Sprintf("%s each (%s)", units.Time(saved/uint64(n)), shareOf(saved, elapsed))
	}
	if saved == 0 {
		return fmt.Sprintf("%d directives, %s. No waste was found.", directives, run)
	}
	return fmt.Sprintf("%d directives, %s. Removing the waste would save up to %s.", directives, run, saving)
}

func (s *Summary) setEntries(r *Report, elapsed uint64) {
	inKernel := map[rowKey]uint64{}
	for _, row := range r.Rows {
		if row.Kind == kernel {
			row.Kind = directive
			inKernel[row.key()] = row.Time
		}
	}
	for _, row := range r.Rows {
		e, table := Entry{Row: row, Title: row.Kind, Share: shareOf(row.Elapsed, elapsed)}, &s.Variables
		switch {
		case row.Kind == kernel || row.Kind == load:
			continue
		case row.Kind == directive:
			if e.Title, e.InKernel, table = row.At.What, inKernel[row.key()], &s.Directives; row.Kernel != "" {
				e.Title += " " + row.Kernel
			}
		case repairs[row.Kind] != "":
			table = &s.Waste
		}
		if row.Variable != "" {
			e.Title += " of " + row.Variable
		}
		if 0 < row.Stack && row.Stack <= len(r.Stacks) {
			e.Path = r.Stacks[row.Stack-1]
		}
		e.Title = abi.Printable(e.Title)
		*table = append(*table, e)
	}
}

func (s *Summary) setSavings(saving func(Entry) uint64, elapsed uint64) (total uint64) {
	byKind := map[string]uint64{}
	for _, e := range s.Waste {
		byKind[e.Kind] += saving(e)
		total += saving(e)
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		s.Savings = append(s.Savings, Part{Name: kind, Remark: repairs[kind], Time: byKind[kind], Share: shareOf(byKind[kind], elapsed)})
	}
	slices.SortStableFunc(s.Savings, func(a, b Part) int { return cmp.Compare(b.Time, a.Time) })
	return total
}

func (r *Report) notes(s *Summary, total Times, overlapped bool) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	var wastedTransfers Sums
	for _, e := range s.Waste {
		if e.Kind != reallocate {
			wastedTransfers.add(e.Sums)
		}
	}
	for _, device := range slices.Sorted(maps.Keys(r.Peak)) {
		note(true, "Peak memory of device %d: %s", device, units.Bytes(r.Peak[device]))
	}
	note(len(r.Processes) > 1, "Times are summed over the %d processes, and shares are of that sum.", len(r.Processes))
	note(overlapped && s.Parts != nil, "Directives overlapped. A summed time counts each thread in full; elapsed time, shares and savings divide each moment among the directives under way.")
	note(s.Parts != nil && total.Profiler > total.Elapsed/10, "The profiler has taken over a tenth of the time. Directives this brief seem longer than they are without it.")
	note(r.Untimed > 0, "There are no shares, because a report of version 1 does not have the elapsed time.")
	note(wastedTransfers.Sampled > 0, "%d of the %d wasted transfers were judged by a sample of their bytes. --exact reads them all.", wastedTransfers.Sampled, wastedTransfers.Calls)
	note(r.Forgettings > 0, "The program mapped over %d different ranges, so some waste may have gone unseen.", maxRanges)
	note(slices.ContainsFunc(r.Rows, func(row Row) bool { return row.At.Line == 0 && row.Kind != load }), "Compile with -g to see variables and source lines.")
	note(!r.Complete, "The program ended without warning, so its last work is missing.")
	return notes
}
