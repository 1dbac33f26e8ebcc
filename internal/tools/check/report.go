// Package check finds mistakes in how a program maps its data.
package check

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

// Header starts the file of a Report.
var Header = stored.Header{Kind: "check", Version: 1}

// The kinds of finding.
const (
	stale         = "stale"
	lostWrite     = "lost-write"
	leak          = "leak"
	uninitialized = "uninitialized"
	unmapped      = "unmapped-pointer"
	overrun       = "overrun"
	underrun      = "underrun"
	absentUpdate  = "absent-update"
	badFree       = "bad-free"
	useAfterFree  = "use-after-free"
	wrongDevice   = "wrong-device"
	failure       = "failure"
)

var repairs = map[string]string{
	stale:         "add target update to(), or use map(always, to:). If the host's storage was freed and used again, unmap it before freeing it",
	lostWrite:     "add target update from(), or use map(always, from:): map(from:) copies only when the last reference goes",
	leak:          "pair each target enter data with a target exit data, and each omp_target_alloc with an omp_target_free",
	uninitialized: "use map(to:) or add target update to(): map(alloc:) and map(from:) copy nothing in, nor does map(to:) of present data",
	unmapped:      "map what it points at, as in map(p[0:n])",
	overrun:       "map a longer section, or correct the loop's end: a section is [first:length]",
	underrun:      "map a section that starts earlier, or correct the loop's start",
	absentUpdate:  "map the whole of the data before the update",
	badFree:       "free each block once, on the device that it came from",
	useAfterFree:  "keep the block or the mapping until its last use",
	wrongDevice:   "name the device that the memory is on",
	failure:       "see the cause above",
}

// A Report holds each distinct finding once.
type Report struct {
	stored.Header
	Findings  []*Finding `json:"findings"`
	Unchecked []string   `json:"unchecked,omitempty"` // what could not be checked, and why
}

// A Finding is one mistake, at one place and of one variable.
type Finding struct {
	Kind     string     `json:"kind"`
	IsNote   bool       `json:"note"` // it is only suspicious
	Variable string     `json:"variable"`
	At       event.Line `json:"at"`
	Message  string     `json:"message"`
	History  []Step     `json:"history"`
	Repair   string     `json:"repair"`
	Count    uint64     `json:"count"`
	Ranks    []int      `json:"ranks,omitempty"`
}

// A Step is something that happened to a mapping.
type Step struct {
	At   event.Line `json:"at"`
	What string     `json:"what"`
}

// Merge adds another process's findings.
func (r *Report) Merge(other *Report) {
	if r.Findings == nil {
		r.Findings = []*Finding{} // JSON has a list, not null
	}
	r.Header, r.Unchecked = Header, slices.Compact(slices.Sorted(slices.Values(append(r.Unchecked, other.Unchecked...))))
	other.Findings = slices.DeleteFunc(other.Findings, func(f *Finding) bool { return f == nil })
	for _, f := range other.Findings {
		if other.Rank != nil {
			f.Ranks = []int{*other.Rank}
		}
		i := slices.IndexFunc(r.Findings, func(g *Finding) bool {
			return g.Kind == f.Kind && g.IsNote == f.IsNote && g.Variable == f.Variable && g.At == f.At
		})
		if i < 0 {
			r.Findings = append(r.Findings, f)
			continue
		}
		same := r.Findings[i]
		same.Count, same.Ranks = same.Count+f.Count, slices.Compact(slices.Sorted(slices.Values(append(same.Ranks, f.Ranks...))))
	}
}

// Mistakes counts the findings that are more than notes.
func (r *Report) Mistakes() int {
	return len(slices.DeleteFunc(slices.Clone(r.Findings), func(f *Finding) bool { return f.IsNote }))
}

// ParseRule returns the test for the findings that a rule silences: a kind, "notes", or FILE:LINE.
func ParseRule(rule string) (func(*Finding) bool, error) {
	kind := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(rule)), "_", "-")
	if repairs[kind] != "" || kind == "notes" {
		return func(f *Finding) bool { return f.Kind == kind || f.IsNote && kind == "notes" }, nil
	}
	colon := strings.LastIndex(rule, ":")
	line, err := strconv.Atoi(strings.TrimSpace(rule[colon+1:]))
	if colon < 1 || err != nil || line < 1 {
		return nil, fmt.Errorf("%q is neither FILE:LINE, nor notes, nor one of %s", rule, strings.Join(slices.Sorted(maps.Keys(repairs)), ", "))
	}
	file := filepath.Clean("/" + strings.TrimSpace(rule[:colon]))
	return func(f *Finding) bool {
		// Either may be the longer: a compiler records a path as it was given.
		other := filepath.Clean("/" + f.At.File)
		return f.At.Line == line && (strings.HasSuffix(other, file) || strings.HasSuffix(file, other))
	}, nil
}

// WriteText writes the findings, and then the notes.
func (r *Report) WriteText(out io.Writer) error {
	var text strings.Builder
	for _, notes := range []bool{false, true} {
		for _, f := range r.Findings {
			if f.IsNote == notes {
				f.write(&text)
			}
		}
	}
	for _, unchecked := range r.Unchecked {
		fmt.Fprintln(&text, abi.Printable(unchecked))
	}
	if slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.At.Line == 0 }) {
		text.WriteString("Compile with -g to see variables and source lines.\n")
	}
	fmt.Fprintf(&text, "ferry check: findings: %d, notes: %d\n", r.Mistakes(), len(r.Findings)-r.Mistakes())
	_, err := io.WriteString(out, text.String())
	return err
}

func (f *Finding) write(text *strings.Builder) {
	line := func(format string, args ...any) { fmt.Fprintln(text, abi.Printable(fmt.Sprintf(format, args...))) }
	severity, repeats := "error", ""
	if f.IsNote {
		severity = "note"
	}
	if f.Count > 1 {
		repeats = fmt.Sprintf(" (%d times)", f.Count)
	}
	if len(f.Ranks) > 0 {
		repeats += fmt.Sprint(" on ranks ", f.Ranks)
	}
	line("%s: %s: %s: %s: %s%s", f.At.Where(), severity, f.Kind, cmp.Or(f.Variable, f.At.What), f.Message, repeats)
	for _, step := range f.History {
		line("    %s: %s: %s", step.At.Where(), step.At.What, step.What)
	}
	line("  Repair: %s.", f.Repair)
	line("")
}
