package main

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/tools/report/histogram"
	"github.com/ferry/ferry/internal/tools/report/stored"
	"github.com/ferry/ferry/internal/trace"
)

var header = stored.Header{Kind: "bench", Version: 1}

// A report is all that a run has measured. Every other figure is derived from it.
type report struct {
	stored.Header
	Date       string   `json:"date"`
	Processor  string   `json:"processor"`
	Processors int      `json:"processors"`
	Notes      []string `json:"notes,omitempty"`
	Results    []result `json:"results"`
}

type result struct {
	workload
	Series []series `json:"series"` // ferry's comes first
}

type series struct {
	Side   string        `json:"side"`
	Points []point       `json:"points"`          // by threads, the same in each series
	Trace  *trace.Report `json:"trace,omitempty"` // of one more run, with the most threads
}

type point struct {
	Threads   int                 `json:"threads"`
	Rates     []float64           `json:"opsPerSecond"` // of each run
	Ops       uint64              `json:"ops"`
	Latency   histogram.Histogram `json:"latencyNanoseconds"`
	PeakBytes uint64              `json:"peakBytes"`
	Retries   uint64              `json:"retries"`
}

func (p *point) add(threads int, s *sample, peak uint64) {
	if p.Latency == nil {
		p.Threads, p.Latency = threads, histogram.Histogram{}
	}
	p.Rates = append(p.Rates, 1e9*float64(s.Ops)/float64(s.Nanoseconds))
	p.Ops, p.PeakBytes = p.Ops+s.Ops, max(p.PeakBytes, peak)
	p.Latency.Merge(s.Latency)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func (p *point) rate() float64 { return median(p.Rates) }

// spread is half the range of the runs, as a share of their median.
func (p *point) spread() float64 { return (slices.Max(p.Rates) - slices.Min(p.Rates)) / 2 / p.rate() }

// ratio is the median of the ratios of runs that followed one another.
func (p *point) ratio(peer *point) float64 {
	ratios := make([]float64, len(p.Rates))
	for i := range ratios {
		ratios[i] = p.Rates[i] / peer.Rates[i]
	}
	return median(ratios)
}

// efficiency compares the rate for each busy processor with that of the series' first point.
func (r *report) efficiency(s *series, p *point) float64 {
	perProcessor := func(p *point) float64 { return p.rate() / float64(min(p.Threads, r.Processors)) }
	return perProcessor(p) / perProcessor(&s.Points[0])
}

func readReport(path string) (*report, error) {
	r := new(report)
	file, err := stored.Open(path)
	if err == nil {
		err = file.Decode(header, r)
	}
	if err != nil {
		return nil, err
	}
	if r.Processors < 1 || slices.ContainsFunc(r.Results, result.isMalformed) {
		return nil, fmt.Errorf("%s does not hold whole results of bench", path)
	}
	return r, nil
}

// No run comes near these rates. They keep the sums, ratios and scales of the charts finite.
const minRate, maxRate = 1e-18, 1e18

func (r result) isMalformed() bool {
	return len(r.Series) == 0 || slices.ContainsFunc(r.Series, func(s series) bool {
		return len(s.Points) == 0 || s.Trace != nil && slices.Contains(s.Trace.Sites, nil) || !slices.EqualFunc(s.Points, r.Series[0].Points, func(a, b point) bool {
			return a.Threads == b.Threads && a.Threads > 0 && len(a.Rates) == len(b.Rates) && len(a.Rates) > 0 &&
				slices.Min(a.Rates) > minRate && slices.Max(a.Rates) < maxRate
		})
	})
}
