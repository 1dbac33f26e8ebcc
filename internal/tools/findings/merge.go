package findings

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/tools/event"
)

const uncounted = "Reports of version 1 do not say how much was checked."

// A mergeKey finds a finding within one list: the report's, or a cause's consequences.
type mergeKey struct {
	list     *[]*Finding
	identity string
}

// identity is equal for the same mistake in two processes. It has the stacks, as a program may map everything from one line.
func (f *Finding) identity() string {
	text := fmt.Appendf(nil, "%q %t %q", f.Kind, f.IsNote, f.Variable)
	for _, stack := range [][]event.Line{{f.At}, f.Access, f.Stack, f.MappedBy} {
		for _, l := range stack {
			text = fmt.Appendf(text, " %q %q %d %d", l.What, l.File, l.Line, l.Offset)
		}
		text = append(text, ';')
	}
	return string(text)
}

// Merge adds the report of other processes, in a time that does not depend on what r holds. Precondition: only Merge has filled r.
func (r *Report) Merge(other *Report) {
	if r.merged == nil {
		r.Header, r.merged = Header, map[mergeKey]*Finding{}
		r.Findings = []*Finding{} // JSON has a list, not null
	}
	other.Findings, other.Suppressed = withoutNulls(other.Findings), withoutNulls(other.Suppressed)
	r.mergeList(&r.Findings, other.Findings, other)
	r.mergeList(&r.Suppressed, other.Suppressed, other)
	r.Processes = append(r.Processes, other.Processes...)
	r.Unchecked = append(r.Unchecked, other.Unchecked...)
	if other.Coverage != nil {
		r.addCoverage(other.Coverage)
	} else if other.Version == 1 {
		r.Unchecked = append(r.Unchecked, uncounted)
	}
	slices.Sort(r.Unchecked)
	r.Unchecked = slices.Compact(r.Unchecked)
}

func withoutNulls(list []*Finding) []*Finding {
	return slices.DeleteFunc(list, func(f *Finding) bool { return f == nil })
}

func (r *Report) mergeList(into *[]*Finding, list []*Finding, from *Report) {
	for _, f := range list {
		key := mergeKey{into, f.identity()}
		sum := r.merged[key]
		if sum == nil {
			sum = new(*f)
			sum.Count, sum.Ranks, sum.Processes, sum.Consequences = 0, nil, nil, nil
			r.merged[key], *into = sum, append(*into, sum)
		}
		sum.Count += f.Count
		sum.addOrigin(f, from)
		f.Consequences = withoutNulls(f.Consequences)
		r.mergeList(&sum.Consequences, f.Consequences, from)
	}
}

// addOrigin adds the ranks and the processes in which the same finding was made.
func (f *Finding) addOrigin(same *Finding, from *Report) {
	ranks, processes := same.Ranks, same.Processes
	if from.Rank != nil {
		ranks = []int{*from.Rank}
	}
	for _, rank := range ranks {
		if i, has := slices.BinarySearch(f.Ranks, rank); !has {
			f.Ranks = slices.Insert(f.Ranks, i, rank)
		}
	}
	if len(from.Processes) == 1 {
		processes = from.Processes
	}
	for _, p := range processes {
		if last := len(f.Processes) - 1; last < 0 || f.Processes[last] != p {
			f.Processes = append(f.Processes, p)
		}
	}
}

func (r *Report) addCoverage(other *Coverage) {
	if r.Coverage == nil {
		r.Coverage = &Coverage{Skipped: map[string]uint64{}}
	}
	r.Coverage.Directives += other.Directives
	r.Coverage.Launches += other.Launches
	r.Coverage.Bytes += other.Bytes
	for reason, times := range other.Skipped {
		r.Coverage.Skipped[reason] += times
	}
}
