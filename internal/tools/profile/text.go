package profile

import (
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/report/units"
)

const shownRows, shownCallers = 10, 4

// WriteText writes the report as one page.
func (r *Report) WriteText(out io.Writer) error {
	s := r.Summarize()
	var text strings.Builder
	fmt.Fprintf(&text, "ferry profile: %s\n", s.Headline)
	partsTitle := "time"
	if len(r.Processes) > 1 || s.Parts == nil {
		partsTitle = "summed time"
	}
	s.writeParts(&text, "Elapsed\t"+partsTitle, s.Parts)
	s.writeParts(&text, "Savings\t"+partsTitle, s.Savings)
	paths := pathsOf(r.Rows)
	s.writeEntries(&text, "Waste", s.Waste, paths)
	s.writeEntries(&text, "Directives", s.Directives, paths)
	s.writeEntries(&text, "Variables", s.Variables, paths)
	if s.Parts == nil && len(s.Waste) == 0 {
		text.WriteString("\nNo waste was found.\n")
	}
	if len(s.Notes) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(s.Notes, "\n"))
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// shareCell is empty where the elapsed time is unknown.
func (s *Summary) shareCell(share any) string {
	if s.Parts == nil {
		return ""
	}
	return fmt.Sprint("\t", share)
}

func (s *Summary) writeParts(text *strings.Builder, titles string, parts []Part) {
	if len(parts) == 0 {
		return
	}
	table := titles + s.shareCell("share") + "\t\n"
	for _, p := range parts {
		table += fmt.Sprintf("  %s\t%s%s\t%s\n", p.Name, units.Time(p.Time), s.shareCell(p.Share), p.Remark)
	}
	fmt.Fprintf(text, "\n%s\n", strings.Join(aligned(table), "\n"))
}

func (s *Summary) writeEntries(text *strings.Builder, title string, entries []Entry, paths callPaths) {
	if len(entries) == 0 {
		return
	}
	shown := entries[:min(len(entries), shownRows)]
	kernelCell := func(cell string) string {
		if entries[0].Kind != directive {
			return ""
		}
		return "\t" + cell
	}
	table := fmt.Sprintf("%s\t%s%s%s\tcalls\tbytes\tdirective\n", title, s.TimeTitle, s.shareCell("share"), kernelCell("in kernel"))
	for _, e := range shown {
		table += fmt.Sprintf("  %s\t%s%s%s\t%d\t%s\t%s\n",
			e.Title, units.Time(e.Time), s.shareCell(e.Share), kernelCell(units.Time(e.InKernel)), e.Calls, units.Bytes(e.Bytes), e.At.Where())
	}
	lines := aligned(table)
	fmt.Fprintf(text, "\n%s\n", lines[0])
	for i, e := range shown {
		if fmt.Fprintln(text, lines[i+1]); len(e.Path) > 1 && paths.isNews(e.At) {
			fmt.Fprintf(text, "      %s\n", e.briefCallPath())
		}
	}
	if len(entries) > len(shown) {
		fmt.Fprintf(text, "  and %d more, which the JSON report has\n", len(entries)-len(shown))
	}
}

// callPaths spares the reader the same path under each row of a directive that has only one.
type callPaths map[event.Line]*reachedBy

type reachedBy struct {
	first                int
	hasSeveral, wasShown bool
}

func pathsOf(rows []Row) callPaths {
	paths := callPaths{}
	for _, row := range rows {
		if paths[row.At] == nil {
			paths[row.At] = &reachedBy{first: row.Stack}
		}
		p := paths[row.At]
		p.hasSeveral = p.hasSeveral || p.first != row.Stack
	}
	return paths
}

func (paths callPaths) isNews(at event.Line) (is bool) {
	p := paths[at]
	is, p.wasShown = p.hasSeveral || !p.wasShown, true
	return is
}

func (e Entry) briefCallPath() string {
	var callers []string
	for _, frame := range e.Path[1:min(len(e.Path), 1+shownCallers)] {
		frame.File = path.Base(frame.File)
		callers = append(callers, strings.TrimSpace(abi.Printable(frame.Function)+" "+frame.Where()))
	}
	if len(e.Path) > 1+shownCallers {
		callers = append(callers, "...")
	}
	return "called from " + strings.Join(callers, " < ")
}

func aligned(table string) (lines []string) {
	var text strings.Builder
	_ = units.WriteColumns(&text, table) // a Builder does not fail
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}
