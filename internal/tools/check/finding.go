package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

// A lead is what makes a finding, but for its words.
type lead struct {
	kind   string
	isNote bool
	of     *block
	at     place        // without one, the finding is at the statement
	access *event.Stack // of the statement
	group  place        // findings of one family that share this come from one directive, missing or wrong
	cause  *findings.Finding
	repair string // if not the kind's own
}

// A findingKey tells a finding from its repetitions.
type findingKey struct {
	kind, variable string
	isNote         bool
	at, mappedBy   place
	statement      event.Line // a loop that is unrolled has several addresses for one
}

// A mistake is what several findings may come from: one variable's, or one kernel's, of one family of kinds.
type mistake struct {
	family, variable string
	at               place
}

// familyOf joins the kinds that show a result which the host lacks.
func familyOf(kind string) string {
	if kind == findings.LostWrite {
		return findings.HostRead
	}
	return kind
}

func (b *block) mistake(kind string) mistake { return mistake{familyOf(kind), b.name, b.mappedBy} }

// A ledger holds the findings, each under the one that has caused it.
type ledger struct {
	byKey           map[findingKey]*findings.Finding
	causes          map[mistake]*findings.Finding
	roots           []*findings.Finding
	notes           map[*findings.Finding]mistake
	news            []*findings.Finding
	absences        []absence
	followedStorage map[Span]*findings.Finding // of the host, that kernels were given unmapped
	lines           event.Lines
}

func newLedger() ledger {
	return ledger{
		byKey: map[findingKey]*findings.Finding{}, causes: map[mistake]*findings.Finding{},
		notes: map[*findings.Finding]mistake{}, followedStorage: map[Span]*findings.Finding{},
	}
}

// An absence is an update of data that was not mapped.
type absence struct {
	host    Span
	finding *findings.Finding
}

// causeOf returns the earlier finding that explains a lead, or nil.
func (l *ledger) causeOf(d *lead) *findings.Finding {
	b, cause := d.of, d.cause
	if b.id != 0 {
		cause = cmp.Or(cause, l.causes[b.mistake(findings.HostFreed)], l.causes[b.mistake(d.kind)])
	}
	if d.kind == findings.Stale || d.kind == findings.Leak { // the host has worked on from old values, or the exit that would copy is missing
		cause = cmp.Or(cause, l.causes[b.mistake(findings.HostRead)])
	}
	if d.group == (place{}) {
		return cause
	}
	if i := slices.IndexFunc(l.absences, func(a absence) bool { return a.host.overlaps(b.host) }); i >= 0 {
		cause = cmp.Or(cause, l.absences[i].finding)
	}
	return cmp.Or(cause, l.causes[mistake{family: familyOf(d.kind), at: d.group}])
}

// find records a finding, and returns its first cause, which may be itself.
func (l *ledger) find(d lead, format string, args ...any) (root *findings.Finding) {
	key := findingKey{kind: d.kind, variable: d.of.name, isNote: d.isNote, at: d.at, mappedBy: d.of.mappedBy}
	if access := l.lines.Frames(d.access); len(access) > 0 {
		key.statement = access[max(slices.IndexFunc(access, isProgramsOwn), 0)]
	}
	if !d.isNote {
		root = l.causeOf(&d)
	}
	f := l.byKey[key]
	if f != nil {
		f.Count++
		return cmp.Or(root, f)
	}
	f = l.describe(&d, key.statement, fmt.Sprintf(format, args...))
	if l.byKey[key] = f; root != nil {
		root.Consequences = append(root.Consequences, f)
	} else {
		root, l.roots, l.news = f, append(l.roots, f), append(l.news, new(*f))
	}
	if d.isNote {
		l.notes[f] = d.of.mistake(d.kind)
		return root
	}
	for _, m := range []mistake{d.of.mistake(d.kind), {family: familyOf(d.kind), at: d.group}} {
		if l.causes[m] == nil && m.at != (place{}) {
			l.causes[m] = root
		}
	}
	return root
}

// adopt puts a finding, which may be nil, under a cause that has shown later. That takes its place in the order.
func (l *ledger) adopt(cause, effect *findings.Finding) {
	if effect == nil {
		return
	}
	from, to := slices.Index(l.roots, cause), slices.Index(l.roots, effect)
	if from < 0 || to < 0 || from == to {
		return
	}
	cause.Consequences = append(append(cause.Consequences, effect), effect.Consequences...)
	effect.Consequences, l.roots[min(from, to)] = nil, cause
	l.roots = slices.Delete(l.roots, max(from, to), max(from, to)+1)
}

func (l *ledger) describe(d *lead, statement event.Line, message string) *findings.Finding {
	f := &findings.Finding{
		Kind: d.kind, IsNote: d.isNote, Variable: d.of.name, At: l.lines.Of(d.at.Place), Message: message, Count: 1,
		Repair: cmp.Or(d.repair, findings.Repairs[d.kind]), Access: l.lines.Frames(d.access), Stack: l.lines.Frames(d.at.stack),
	}
	if d.at == (place{}) {
		f.At = statement
		f.At.What, f.At.Function = "host", ""
	}
	if d.of.mappedBy != d.at {
		f.MappedBy = l.lines.Frames(d.of.mappedBy.stack)
	}
	for _, s := range d.of.history {
		f.History = append(f.History, findings.Step{At: l.lines.Of(s.at), What: s.what})
	}
	return f
}

// isProgramsOwn passes over the frames of libraries and of the system's headers.
func isProgramsOwn(frame event.Line) bool {
	return frame.Line > 0 && !strings.HasPrefix(frame.File, "/usr/include/") && !strings.HasPrefix(frame.File, "/usr/lib/") &&
		!strings.Contains(frame.File, "/include/c++/")
}

// copyFindings leaves out a note that an error has since confirmed.
func (l *ledger) copyFindings() []*findings.Finding {
	all := []*findings.Finding{}
	for _, f := range l.roots {
		if f.IsNote && l.causes[l.notes[f]] != nil {
			continue
		}
		f = new(*f)
		f.Consequences = slices.Clone(f.Consequences)
		for i, consequence := range f.Consequences {
			f.Consequences[i] = new(*consequence)
		}
		all = append(all, f)
	}
	return all
}
