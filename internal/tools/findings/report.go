// Package findings is the report of ferry check: its format, its merging, and the forms in which it is written.
package findings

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

// A Report holds each distinct finding once.
type Report struct {
	stored.Header
	Findings  []*Finding `json:"findings"`
	Unchecked []string   `json:"unchecked,omitempty"` // what could not be checked, and why
	Coverage  *Coverage  `json:"coverage,omitempty"`  // nil in version 1
}

// Coverage counts what was checked.
type Coverage struct {
	Directives uint64 `json:"directives"` // and calls of routines, that reached a device
	Launches   uint64 `json:"launches"`
	Bytes      uint64 `json:"bytes"` // that kernels could reach, summed over the launches
	// Skipped counts the times that a check was left out, by a phrase that says which and why.
	Skipped map[string]uint64 `json:"skipped,omitempty"`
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

	// Each stack has its innermost call first.
	Access   []event.Line `json:"access,omitempty"`   // of the statement that read or wrote, in a kernel or on the host
	Stack    []event.Line `json:"stack,omitempty"`    // of the directive that At names
	MappedBy []event.Line `json:"mappedBy,omitempty"` // of the directive that mapped the variable, if that is another

	Consequences []*Finding `json:"consequences,omitempty"` // of the same mistake; they have none of their own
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
	if Repairs[kind] != "" || kind == "notes" {
		return func(f *Finding) bool { return f.Kind == kind || f.IsNote && kind == "notes" }, nil
	}
	colon := strings.LastIndex(rule, ":")
	line, err := strconv.Atoi(strings.TrimSpace(rule[colon+1:]))
	if colon < 1 || err != nil || line < 1 {
		return nil, fmt.Errorf("%q is neither FILE:LINE, nor notes, nor one of %s", rule, strings.Join(slices.Sorted(maps.Keys(Repairs)), ", "))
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
