package findings

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/units"
)

// The text shows this much of each list. The JSON has all of it.
const (
	shownFrames       = 10
	shownConsequences = 5
	shownNames        = 4
)

// NoRegionCauses lists the usual reasons why a program runs no region on a device.
const NoRegionCauses = "Likely causes: OMP_TARGET_OFFLOAD is disabled; the program was built without -fopenmp-targets or --offload-arch; " +
	"no device takes its images (see ferry info PROGRAM); this input reaches no target region."

// A page collects lines, in which a program's names cannot act as control characters.
// Its fixed words never name a kind of finding, since users search reports for those.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(abi.Printable(fmt.Sprintf(format, args...)))
	p.WriteByte('\n')
}

// WriteText writes the errors, then the notes, then the coverage.
func (r *Report) WriteText(out io.Writer) error {
	var p page
	for _, f := range r.errorsThenNotes() {
		p.WriteString(f.Text(len(r.Processes) > 1))
		p.line("")
	}
	if slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.At.Line == 0 }) {
		p.line("Compile with -g to see variables and source lines.")
	}
	p.WriteString(r.summary())
	_, err := io.WriteString(out, p.String())
	return err
}

func (r *Report) errorsThenNotes() (sorted []*Finding) {
	for _, notes := range []bool{false, true} {
		for _, f := range r.Findings {
			if f.IsNote == notes {
				sorted = append(sorted, f)
			}
		}
	}
	return sorted
}

// summary is the end of the text: what the counts in its last line are worth.
func (r *Report) summary() string {
	var p page
	if len(r.Suppressed) > 0 {
		p.line("Suppressed %s.", count(len(r.Suppressed), "finding"))
	}
	if len(r.UnusedRules) > 0 {
		p.line("%s matched nothing: %s.", count(len(r.UnusedRules), "suppression rule"), someOf(r.UnusedRules))
	}
	if c := r.Coverage; c != nil {
		checked := fmt.Sprintf("Checked %s, %s and %s", count(c.Directives, "directive"), count(c.Launches, "launch"), units.Bytes(c.Bytes))
		if len(r.Processes) > 1 {
			checked += " in " + count(len(r.Processes), "process")
		}
		if !r.hasSkipped() && c.Launches > 0 {
			checked += ", and skipped nothing"
		}
		p.line("%s.", checked)
		for _, reason := range slices.Sorted(maps.Keys(c.Skipped)) {
			p.line("Skipped %s: %s.", count(c.Skipped[reason], "time"), strings.TrimSuffix(reason, "."))
		}
	}
	for _, unchecked := range r.Unchecked {
		p.line("%s", unchecked)
	}
	if r.RanNoRegion() {
		p.line("No region reached a device, so no kernel was checked.")
		if r.Processes != nil { // a Go program has other causes
			p.line("%s", NoRegionCauses)
		}
	}
	p.line("ferry check: findings: %d, notes: %d", r.Mistakes(), len(r.Findings)-r.Mistakes())
	return p.String()
}

func count[N int | uint64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"), strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Text returns all that the text report says of a finding.
func (f *Finding) Text(namesProcesses bool) string {
	var p page
	p.line("%s", f.headline())
	if namesProcesses && len(f.Processes) > 0 {
		p.line("  In %s", someOf(f.Processes))
	}
	for _, stack := range f.stacks() {
		p.line("  %s:", stack.title)
		p.frames(stack.frames)
	}
	if len(f.History) > 0 {
		p.line("  History:")
	}
	for _, step := range f.History {
		p.line("    %s: %s: %s", step.At.Where(), step.At.What, step.What)
	}
	p.consequences(f.Consequences)
	p.line("  Repair: %s.", f.Repair)
	return p.String()
}

func (f *Finding) headline() string {
	return fmt.Sprintf("%s: %s: %s: %s", f.At.Where(), f.severity(), f.Kind, f.description())
}

func (f *Finding) subject() string { return cmp.Or(f.Variable, f.At.What) }

func (f *Finding) description() string {
	text := f.subject() + ": " + f.Message
	if f.Count > 1 {
		text += fmt.Sprintf(" (%d times)", f.Count)
	}
	if len(f.Ranks) > 0 {
		text += fmt.Sprint(" on ranks ", f.Ranks)
	}
	return text
}

func (p Process) String() string {
	if p.Rank != nil {
		return fmt.Sprintf("%s (pid %d, rank %d)", p.Program, p.PID, *p.Rank)
	}
	return fmt.Sprintf("%s (pid %d)", p.Program, p.PID)
}

func someOf[T any](all []T) string {
	var names []string
	for _, one := range all[:min(len(all), shownNames)] {
		names = append(names, fmt.Sprint(one))
	}
	if rest := len(all) - len(names); rest > 0 {
		names = append(names, fmt.Sprint(rest, " more"))
	}
	return english.WordSeries(names, "and")
}

type titledStack struct {
	title  string
	frames []event.Line
}

// stacks returns those that say more than the finding's own line, and than the stacks before them.
func (f *Finding) stacks() (telling []titledStack) {
	for _, stack := range []titledStack{{"Statement", withoutCallers(f.Access, f.Stack)}, {"Directive", f.Stack}, {"Mapped by", f.MappedBy}} {
		repeats := func(other titledStack) bool { return slices.EqualFunc(stack.frames, other.frames, isSameLine) }
		if len(stack.frames) > 0 && !repeats(titledStack{frames: []event.Line{f.At}}) && !slices.ContainsFunc(telling, repeats) {
			telling = append(telling, stack)
		}
	}
	return telling
}

// withoutCallers cuts from a kernel's stack the outer calls that its directive's has too.
func withoutCallers(access, directive []event.Line) []event.Line {
	if callers := len(directive) - 1; callers > 0 && len(access) > callers &&
		slices.EqualFunc(access[len(access)-callers:], directive[1:], isSameLine) && access[len(access)-callers-1].Function == directive[0].Function {
		return access[:len(access)-callers]
	}
	return access
}

func isSameLine(a, b event.Line) bool {
	return a.Line == b.Line && a.Offset == b.Offset && isSameFile(a.File, b.File)
}

// frames keeps both ends of a long stack: the inner one has the mistake, and the outer one the program's own code.
func (p *page) frames(stack []event.Line) {
	omitted := len(stack) - shownFrames
	for i, frame := range stack {
		switch sinceGap := i - shownFrames/2; {
		case omitted > 1 && sinceGap == 0:
			p.line("    ... %d more calls", omitted)
		case omitted > 1 && sinceGap > 0 && sinceGap < omitted:
		case frame.Function == "":
			p.line("    %s", frame.Where())
		default:
			p.line("    %s in %s", frame.Where(), frame.Function)
		}
	}
}

func (p *page) consequences(all []*Finding) {
	if len(all) > 0 {
		p.line("  Consequences:")
	}
	for _, f := range all[:min(len(all), shownConsequences)] {
		p.line("    %s: %s: %s", f.At.Where(), f.Kind, f.description())
	}
	if rest := len(all) - shownConsequences; rest > 0 {
		p.line("    ... %d more, which --json lists", rest)
	}
}
