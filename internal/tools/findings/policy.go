package findings

import (
	"errors"
	"fmt"
	"slices"
)

// The words of a Policy, besides the kinds.
const (
	failOnErrors    = "errors"
	failOnNotes     = "notes"
	failOnNone      = "none"
	failOnNoOffload = "no-offload"
	failOnSkipped   = "skipped"
)

// A Policy says what fails a check.
type Policy struct{ words map[string]bool }

// ParsePolicy reads the words of --fail-on. Errors fail unless the words choose among the findings.
func ParsePolicy(words []string) (Policy, error) {
	p, choosesFindings := Policy{map[string]bool{}}, false
	for _, text := range words {
		word := usualSpelling(text)
		if word == "error" || word == "note" {
			word += "s"
		}
		switch {
		case word == failOnNoOffload, word == failOnSkipped:
		case word == failOnErrors, word == failOnNotes, word == failOnNone, Repairs[word] != "":
			choosesFindings = true
		default:
			return p, fmt.Errorf("%q is not errors, notes, none, no-offload or skipped, nor one of %s", text, allKinds())
		}
		p.words[word] = true
	}
	if !choosesFindings {
		p.words[failOnErrors] = true
	}
	return p, nil
}

// FailsOn reports whether a finding, or one of its consequences, fails the check.
func (p Policy) FailsOn(f *Finding) bool {
	return p.words[failOnNotes] || !f.IsNote && (p.words[failOnErrors] || p.words[f.Kind]) || slices.ContainsFunc(f.Consequences, p.FailsOn)
}

// NeedsReport reports whether a program that has left no report is an error.
func (p Policy) NeedsReport() bool { return !p.words[failOnNone] }

// Verdict returns why a report fails the check, or nil.
func (p Policy) Verdict(r *Report) error {
	if slices.ContainsFunc(r.Findings, p.FailsOn) {
		return errors.New("the check failed")
	}
	return p.coverageVerdict(r)
}

func (p Policy) coverageVerdict(r *Report) error {
	switch {
	case p.words[failOnNoOffload] && r.RanNoRegion():
		return errors.New("the check failed, because no region reached a device")
	case p.words[failOnSkipped] && r.hasSkipped():
		return errors.New("the check failed, because parts of it were skipped")
	}
	return nil
}
