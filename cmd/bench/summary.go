package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

var (
	boundByTable = []string{"present", "shared", "churn", "scatter", "lookup"}
	// The ratios of these are of another order, and would swamp a mean.
	outliers = []string{"update", "deep", "nowait", "steps", "staging"}
)

// summary returns sentences with geometric means of the ratios to LLVM: that of the workloads
// that the table bounds, and that of all but the outliers if it covers more.
func (r *report) summary() (sentences []string) {
	var bound, ordinary, outlying []result
	for _, w := range r.Results {
		switch {
		case len(w.Series) != 2 || w.Series[1].Side != llvm:
		case slices.Contains(outliers, w.Name):
			outlying = append(outlying, w)
		case slices.Contains(boundByTable, w.Name):
			bound, ordinary = append(bound, w), append(ordinary, w)
		default:
			ordinary = append(ordinary, w)
		}
	}
	if len(bound) > 0 {
		sentences = append(sentences, "Where the table bounds the work, "+describeMean(bound))
	}
	if len(ordinary)+len(outlying) < 2 {
		return sentences
	}
	if len(ordinary) == 0 {
		ordinary, outlying = outlying, nil // there is nothing for them to swamp
	}
	if len(ordinary) > len(bound) {
		sentences = append(sentences, "Overall, "+describeMean(ordinary))
	}
	if len(outlying) > 0 {
		sentences[len(sentences)-1] += " Left out, as they would swamp it: " + namesOf(outlying) + "."
	}
	return sentences
}

func describeMean(results []result) string {
	var logs, count float64
	for _, w := range results {
		for i := range w.Series[0].Points {
			logs, count = logs+math.Log(w.Series[0].Points[i].ratio(&w.Series[1].Points[i])), count+1
		}
	}
	return fmt.Sprintf("ferry is %.1f times as fast as LLVM (the geometric mean of %.0f cases of %s).", math.Exp(logs/count), count, namesOf(results))
}

func namesOf(results []result) string {
	var names []string
	for _, w := range results {
		names = append(names, w.Name)
	}
	return strings.Join(names, ", ")
}
