package main

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/units"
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

// newPlot draws a curve for each side. The x of a reading is its position among the labels.
func newPlot(title string, w *result, labels []string, format func(float64) string, read func(*series) []reading) plot {
	const left, right, top, bottom = 70, 400, 15, 205
	least, most := math.Inf(1), math.Inf(-1)
	for i := range w.Series {
		for _, r := range read(&w.Series[i]) {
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
	for i := range w.Series {
		c := curve{Side: w.Series[i].Side}
		for _, r := range read(&w.Series[i]) {
			c.Dots = append(c.Dots, dot{x(r.x), y(r.value), y(r.high), y(r.low), format(r.value)})
		}
		p.Curves = append(p.Curves, c)
	}
	return p
}

func plotsOf(w *result) []plot {
	var threads []string
	for _, p := range w.Series[0].Points {
		threads = append(threads, fmt.Sprint(p.Threads))
	}
	scaling := newPlot("Operations per second, by threads", w, threads, units.Count, func(s *series) (all []reading) {
		for i, p := range s.Points {
			all = append(all, reading{float64(i), p.rate(), slices.Min(p.Rates), slices.Max(p.Rates)})
		}
		return all
	})
	title := "Latency with " + threads[len(threads)-1] + " threads"
	latency := newPlot(title, w, []string{"p50", "p90", "p99", "p99.9"}, units.Time, func(s *series) (all []reading) {
		for i, share := range []float64{0.5, 0.9, 0.99, 0.999} {
			value := float64(max(s.Points[len(s.Points)-1].Latency.Quantile(share), 1))
			all = append(all, reading{float64(i), value, value, value})
		}
		return all
	})
	return []plot{scaling, latency}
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
		"Machine": r.machine(), "Summary": r.summary(), "Notes": r.Notes, "Columns": columns, "Sections": sections,
	})
}
