// Package trace shows, with eBPF, where threads lose time in an offload runtime: ferry's or LLVM's.
package trace

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/report/histogram"
	"github.com/ferry/ferry/internal/tools/report/stored"
	"github.com/ferry/ferry/internal/tools/report/units"
	"github.com/ferry/ferry/internal/trace/probe"
)

// The runtimes that can be traced.
const (
	Ferry = "ferry"
	LLVM  = "llvm"
)

// Header starts the file of a Report.
var Header = stored.Header{Kind: "trace", Version: 1}

// A Report is all that has been gathered since the tracer attached. Times are in nanoseconds.
type Report struct {
	stored.Header
	Runtime string `json:"runtime"`
	PID     int    `json:"pid"`
	Elapsed uint64 `json:"elapsed"`

	SampleRate int    `json:"sampleRate"` // of ferry's quick events, whose counts and totals are scaled by it
	Windows    uint64 `json:"windows"`    // the time in which LLVM's holds were seen
	Lost       uint64 `json:"lost"`       // events that a full map left out of a list
	Hits       uint64 `json:"hits"`       // of uprobes
	HitCost    uint64 `json:"hitCost"`
	TimingCost uint64 `json:"timingCost"` // of an event that is timed and not reported

	Sites []*Site `json:"sites"` // the most time first
}

// Totals sums some events.
type Totals struct {
	Count   uint64 `json:"count"`
	Total   uint64 `json:"total"`
	Retries uint64 `json:"retries"`
	Max     uint64 `json:"max"`
}

func (t *Totals) add(o Totals) {
	t.Count, t.Total, t.Retries, t.Max = t.Count+o.Count, t.Total+o.Total, t.Retries+o.Retries, max(t.Max, o.Max)
}

// A Site is a kind of event in ferry, or the waits or the holds of one call in LLVM's library that was reached from one place.
type Site struct {
	SiteName
	Totals
	Histogram histogram.Histogram `json:"histogram"`
	Hottest   map[string][]Hot    `json:"hottest"` // shards, mutexes, threads or variables
}

// A SiteName tells a site from the others.
type SiteName struct {
	Name string `json:"name"`
	// In LLVM's library: the entry point that the thread was in, and the directive or the call that led there. Name has both.
	Entry  string `json:"entry,omitempty"`
	Caller string `json:"caller,omitempty"`
}

// A Hot is one shard, mutex, thread or variable.
type Hot struct {
	Name string `json:"name"`
	Totals
}

const keptHot, shownHot, shownSites, detailedSites = 20, 3, 30, 6

// Quantile returns the time within which that share of the events ended.
func (s *Site) Quantile(share float64) uint64 { return min(s.Histogram.Quantile(share), s.Max) }

func (r *Report) sort() {
	slices.SortFunc(r.Sites, func(a, b *Site) int { return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.Name, b.Name)) })
	for _, s := range r.Sites {
		for kind, list := range s.Hottest {
			slices.SortFunc(list, func(a, b Hot) int { return cmp.Compare(b.Total, a.Total) })
			s.Hottest[kind] = list[:min(len(list), keptHot)]
		}
	}
}

// Merge adds the events of another process's report. Addresses and threads mean nothing across processes.
func (r *Report) Merge(other *Report) {
	r.Lost, r.Hits, r.Windows, r.Elapsed = r.Lost+other.Lost, r.Hits+other.Hits, r.Windows+other.Windows, max(r.Elapsed, other.Elapsed)
	r.Runtime, r.SampleRate, r.HitCost, r.TimingCost = other.Runtime, other.SampleRate, other.HitCost, other.TimingCost
	other.Sites = slices.DeleteFunc(other.Sites, func(s *Site) bool { return s == nil })
	for _, s := range other.Sites {
		sum := r.site(s.SiteName)
		sum.add(s.Totals)
		sum.Histogram.Merge(s.Histogram)
		for _, hot := range s.Hottest["variables"] {
			sum.hot("variables", hot.Name).add(hot.Totals)
		}
	}
	r.sort()
}

func (r *Report) site(name SiteName) *Site {
	if i := slices.IndexFunc(r.Sites, func(s *Site) bool { return s.SiteName == name }); i >= 0 {
		return r.Sites[i]
	}
	r.Sites = append(r.Sites, &Site{SiteName: name, Histogram: histogram.Histogram{}, Hottest: map[string][]Hot{}})
	return r.Sites[len(r.Sites)-1]
}

func (s *Site) hot(kind, name string) *Hot {
	i := slices.IndexFunc(s.Hottest[kind], func(h Hot) bool { return h.Name == name })
	if i < 0 {
		i, s.Hottest[kind] = len(s.Hottest[kind]), append(s.Hottest[kind], Hot{Name: name})
	}
	return &s.Hottest[kind][i]
}

// Columns heads the rows of Row.
var Columns = []string{"site", "count", "total", "p50", "p99", "max", "retries"}

// Row returns a site's figures.
func (s *Site) Row() []string {
	return []string{
		abi.Printable(s.Name), units.Count(float64(s.Count)), units.Time(s.Total),
		units.Time(s.Quantile(0.5)), units.Time(s.Quantile(0.99)), units.Time(s.Max), units.Count(float64(s.Retries)),
	}
}

// WriteText writes the report for a terminal.
func (r *Report) WriteText(out io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Trace of %s for %s\n\n", map[bool]string{true: "LLVM's runtime", false: "ferry"}[r.Runtime == LLVM], units.Time(r.Elapsed))
	if len(r.Sites) == 0 {
		text.WriteString("No event was seen. Only the process itself is traced, not its children.\n")
	} else {
		fmt.Fprintln(&text, strings.Join(Columns, "\t"))
	}
	for _, s := range r.Sites[:min(len(r.Sites), shownSites)] {
		fmt.Fprintln(&text, strings.Join(s.Row(), "\t"))
	}
	if len(r.Sites) > shownSites {
		fmt.Fprintf(&text, "and %d more, which the JSON report has\n", len(r.Sites)-shownSites)
	}
	for _, s := range r.Sites[:min(len(r.Sites), detailedSites)] {
		s.writeDetails(&text)
	}
	fmt.Fprintf(&text, "\n%s\n", r.Method())
	return units.WriteColumns(out, text.String())
}

func (s *Site) writeDetails(text *strings.Builder) {
	fmt.Fprintf(text, "\n%s\n", abi.Printable(s.Name))
	for _, kind := range slices.Sorted(maps.Keys(s.Hottest)) {
		var cells []string
		for _, h := range s.Hottest[kind][:min(len(s.Hottest[kind]), shownHot)] {
			cells = append(cells, fmt.Sprintf("%s: %s", h.Name, units.Time(h.Total)))
		}
		fmt.Fprintf(text, "  %-9s  %s\n", abi.Printable(kind), abi.Printable(strings.Join(cells, ", ")))
	}
	var byPower [33]uint64 // of four
	for bucket, count := range s.Histogram {
		byPower[(bits.Len64(histogram.Floor(bucket))+1)/2] += count
	}
	for power, count := range byPower {
		if most := slices.Max(byPower[:]); count > 0 {
			bar := strings.Repeat("#", int(1+39*float64(count)/float64(most)))
			fmt.Fprintf(text, "  < %7s  %6s  %s\n", units.Time(uint64(1)<<(2*power)), units.Count(float64(count)), bar)
		}
	}
}

// Method says how the figures were taken, and how much that changed them.
func (r *Report) Method() string {
	var events uint64
	for _, s := range r.Sites {
		events += s.Count
	}
	method, cost := "Every event is counted.", r.Hits*r.HitCost
	if r.Runtime == LLVM {
		method = fmt.Sprintf("Waits are all those that reached the kernel. Holds are only those seen in windows of %s in all,\n"+
			"and are upper bounds: each includes the hits of two probes or more, which also lengthen the waits.", units.Time(r.Windows))
	} else if cost += events * r.TimingCost; r.SampleRate > 1 {
		method = fmt.Sprintf("Events of %s or more are all counted. One in %d of the others is sampled, and counts and totals are scaled.",
			units.Time(int64(probe.SlowEvent)), r.SampleRate)
	}
	return fmt.Sprintf("%s\nThe probes added about %s over all threads, with %d hits of %s. Lost from the lists: %d.",
		method, units.Time(cost), r.Hits, units.Time(r.HitCost), r.Lost)
}
