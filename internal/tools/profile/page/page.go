// Package page shows a profile as one HTML file, which has no script and loads nothing.
// It is apart from package profile so that programs do not link the templates.
package page

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"slices"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/profile"
	"github.com/ferry/ferry/internal/tools/report/units"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
)

// maxRows bounds each table.
const maxRows = 100

type view struct {
	*profile.Summary
	Title     string
	Style     template.CSS
	Processes []profile.Process // if there are several
	Timeline  *timeline
}

// A table has its first rows open, and the rest folded away.
type table struct {
	*profile.Summary
	Title        string
	Open, Folded []profile.Entry
	LeftOut      int
}

func tableOf(s *profile.Summary, title string, entries []profile.Entry) table {
	const openRows = 12
	open, shown := min(len(entries), openRows), min(len(entries), maxRows)
	return table{s, title, entries[:open], entries[open:shown], len(entries) - shown}
}

func nameOf(p profile.Process) string {
	name := fmt.Sprintf("%s, pid %d", abi.Printable(p.Program), p.PID)
	if p.Rank != nil {
		name = fmt.Sprintf("rank %d: %s", *p.Rank, name)
	}
	return name
}

// Of returns a report's page.
func Of(r *profile.Report) ([]byte, error) {
	v := view{Summary: r.Summarize(), Title: "ferry profile", Style: template.CSS(style), Timeline: timelineOf(r.Processes)}
	if len(r.Processes) > 0 && !slices.ContainsFunc(r.Processes, func(p profile.Process) bool { return p.Program != r.Processes[0].Program }) {
		v.Title += " of " + abi.Printable(r.Processes[0].Program)
	}
	if len(r.Processes) > 1 {
		v.Processes = r.Processes
	}
	t, err := template.New("page").Funcs(template.FuncMap{
		"time": units.Time[uint64], "bytes": units.Bytes, "printable": abi.Printable, "table": tableOf, "name": nameOf,
		"percent": func(s profile.Share) string { return fmt.Sprintf("%.2f%%", float64(s)) },
	}).Parse(layout)
	var text bytes.Buffer
	if err == nil {
		err = t.Execute(&text, v)
	}
	return text.Bytes(), err
}
