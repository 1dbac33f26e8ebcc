package main

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tools/report/units"
	"github.com/ferry/ferry/internal/trace"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// A plot has lines over two logarithmic axes, in the coordinates of its picture.
type plot struct {
	Title  string
	X, Y   []tick
	Curves []curve
}

type tick struct {
	At    float64
	Label string
}

type curve struct {
	Side string
	Dots []dot
}

type dot struct {
	X, Y, Top, Bottom float64
	Label             string
}

// A reading is a value with the ends of its bar.
type reading struct {
	x, value, low, high float64
}

// newPlot draws a curve for each name. The x of a reading is its position among the labels.
func newPlot(title string, names, labels []string, format func(float64) string, read func(curve int) []reading) plot {
	const left, right, top, bottom = 70, 400, 15, 205
	least, most := math.Inf(1), math.Inf(-1)
	for i := range names {
		for _, r := range read(i) {
			least, most = min(least, math.Floor(math.Log10(r.low))), max(most, math.Floor(math.Log10(r.high))+1)
		}
	}
	x := func(i float64) float64 { return math.Round(left + (right-left)*(i+0.3)/(float64(len(labels))-0.4)) }
	y := func(v float64) float64 { return math.Round(bottom - (bottom-top)*(math.Log10(v)-least)/(most-least)) }
	p := plot{Title: title}
	for i, label := range labels {
		p.X = append(p.X, tick{x(float64(i)), label})
	}
	for power := least; power <= most; power++ {
		p.Y = append(p.Y, tick{y(math.Pow(10, power)), format(math.Pow(10, power))})
	}
	for i := range names {
		c := curve{Side: names[i]}
		for _, r := range read(i) {
			c.Dots = append(c.Dots, dot{x(r.x), y(r.value), y(r.high), y(r.low), format(r.value)})
		}
		p.Curves = append(p.Curves, c)
	}
	return p
}

func latencyPlot(title string, names []string, quantile func(curve int, share float64) uint64) plot {
	return newPlot(title, names, []string{"p50", "p90", "p99", "p99.9"}, units.Time, func(curve int) (all []reading) {
		for i, share := range []float64{0.5, 0.9, 0.99, 0.999} {
			value := float64(max(quantile(curve, share), 1))
			all = append(all, reading{float64(i), value, value, value})
		}
		return all
	})
}

func plotsOf(w *result) []plot {
	var threads, sides []string
	for _, p := range w.Series[0].Points {
		threads = append(threads, fmt.Sprint(p.Threads))
	}
	for _, s := range w.Series {
		sides = append(sides, s.Side)
	}
	most := len(threads) - 1
	plots := []plot{
		newPlot("Operations per second, by threads", sides, threads, units.Count, func(side int) (all []reading) {
			for i, p := range w.Series[side].Points {
				all = append(all, reading{float64(i), p.rate(), slices.Min(p.Rates), slices.Max(p.Rates)})
			}
			return all
		}),
		latencyPlot("Latency with "+threads[most]+" threads", sides, func(side int, share float64) uint64 {
			return w.Series[side].Points[most].Latency.Quantile(share)
		}),
	}
	for _, s := range w.Series {
		if s.Trace != nil && len(s.Trace.Sites) > 0 {
			var names []string
			for _, site := range s.Trace.Sites[:min(len(s.Trace.Sites), 4)] {
				names = append(names, site.Name)
			}
			plots = append(plots, latencyPlot("The costliest sites in "+s.Side, names, func(site int, share float64) uint64 {
				return s.Trace.Sites[site].Quantile(share)
			}))
		}
	}
	return plots
}

func (r *report) writeHTML(out io.Writer) error {
	type section struct {
		*result
		Plots []plot
		Rows  [][]string
	}
	var sections []section
	for i := range r.Results {
		sections = append(sections, section{&r.Results[i], plotsOf(&r.Results[i]), r.rows(&r.Results[i])})
	}
	return page.Execute(out, map[string]any{
		"Machine": r.machine(), "Summary": strings.Join(r.summary(), " "), "Notes": r.Notes, "Columns": columns, "TraceColumns": trace.Columns, "Sections": sections,
	})
}
