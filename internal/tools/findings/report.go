// Package findings is the report of ferry check: its format, its merging, and the forms in which it is written.
package findings

import (
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

// Header starts the file of a Report.
var Header = stored.Header{Kind: "check", Version: 2}

// A Report holds each distinct finding once.
type Report struct {
	stored.Header
	Findings  []*Finding `json:"findings"`
	Unchecked []string   `json:"unchecked,omitempty"` // what could not be checked, and why
	Coverage  *Coverage  `json:"coverage,omitempty"`  // nil in version 1
	Processes []Process  `json:"processes,omitempty"`

	Suppressed  []*Finding `json:"suppressed,omitempty"`
	UnusedRules []string   `json:"unusedRules,omitempty"` // the file and line of each; Merge drops them, as another rank may need the rule

	merged map[mergeKey]*Finding
}

// A Process is one that has used a device.
type Process struct {
	Program string `json:"program"`
	PID     int    `json:"pid"`
	Rank    *int   `json:"rank,omitempty"`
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
	Kind      string     `json:"kind"`
	IsNote    bool       `json:"note"` // it is only suspicious
	Variable  string     `json:"variable"`
	At        event.Line `json:"at"`
	Message   string     `json:"message"`
	History   []Step     `json:"history"`
	Repair    string     `json:"repair"`
	Count     uint64     `json:"count"`
	Ranks     []int      `json:"ranks,omitempty"`
	Processes []Process  `json:"processes,omitempty"` // in which it was found; Merge fills them in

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

// Mistakes counts the findings that are more than notes.
func (r *Report) Mistakes() (count int) {
	for _, f := range r.Findings {
		if !f.IsNote {
			count++
		}
	}
	return count
}

// RanNoRegion reports whether it is known that no kernel was launched.
func (r *Report) RanNoRegion() bool {
	return r.Coverage != nil && r.Coverage.Launches == 0 && !slices.Contains(r.Unchecked, uncounted)
}

func (r *Report) hasSkipped() bool {
	return len(r.Unchecked) > 0 || r.Coverage != nil && len(r.Coverage.Skipped) > 0
}

func (f *Finding) severity() string { return severityOf(f.IsNote) }

func severityOf(isNote bool) string {
	if isNote {
		return "note"
	}
	return "error"
}

// usualSpelling lets a user write a kind or a keyword in capitals, or with underscores.
func usualSpelling(word string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(word)), "_", "-")
}

func allKinds() string { return strings.Join(slices.Sorted(maps.Keys(Repairs)), ", ") }
