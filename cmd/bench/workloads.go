package main

import (
	"fmt"
	"slices"
	"strings"
)

// A workload is one thing to measure, with the shape that it has unless a flag changes it.
type workload struct {
	Name        string `json:"name"`
	Description string `json:"description"` // of one operation
	Shape       shape  `json:"shape"`
	isShape     bool   // runs only if it is named, or the shapes are
}

type shape struct {
	Table    int     `json:"table"` // resident mappings
	MinBytes uint64  `json:"minBytes"`
	MaxBytes uint64  `json:"maxBytes"`
	Shared   float64 `json:"shared"`
}

var (
	usual  = shape{10_000, 512, 512, 0}
	varied = shape{10_000, 8, 2048, 0}
	small  = shape{0, 8 << 10, 8 << 10, 0}
	word   = shape{0, 8, 8, 0}
	large  = shape{200_000, 32, 32, 0}
)

var workloads = []workload{
	{"present", "a region over four present arrays of the thread's own", usual, false},
	{"shared", "a region over three present arrays that all threads have, and one of its own", shape{10_000, 512, 512, 1}, false},
	{"churn", "a region that maps and unmaps the same two arrays", usual, false},
	{"scatter", "a region that maps and unmaps a new range", varied, false},
	{"lookup", "omp_target_is_present, at random in a large table", large, false},
	{"walkers", "a step of 64 walkers against one large shared table, with an upload, a sum and an update", shape{10_000, 8 << 20, 8 << 20, 0}, false},
	{"update", "an update of one struct among many with attached pointers", shape{Table: 20_000, MinBytes: 16, MaxBytes: 16}, false},
	{"deep", "a region over 1,000 structs and their pointees, through a mapper", usual, false},
	{"bulk", "a region that maps and unmaps a large array", shape{0, 64 << 20, 64 << 20, 0}, false},
	{"loop", "a combined loop over a small present array", small, false},
	{"sum", "the same with a sum that returns to the host", small, false},
	{"heavy", "a combined loop that is worth every core", shape{0, 2 << 20, 2 << 20, 0}, false},
	{"nowait", "a chain of 64 deferred regions", usual, false},
	{"steps", "a chain of 16 deferred loops between two small arrays", small, false},
	{"staging", "16 deferred pairs of enter and exit data, over a large present array", shape{0, 1 << 20, 1 << 20, 0}, false},
	{"crowd", "a region that maps and unmaps one word, beside those of the other threads", usual, true},
	{"miss", "omp_target_is_present of what lies between mappings", large, true},
	{"wide", "a region over 17 present variables", usual, true},
	{"devices", "a region that maps and unmaps an array, on each device in turn", usual, true},
	{"result", "a region over two present arrays that also maps a scalar result", usual, true},
	{"sections", "a region over random sections of three large present arrays, two of which all threads have", shape{10_000, 1 << 20, 1 << 20, 0}, true},
	{"tiles", "a region that maps and unmaps the next of an array's 256 tiles", shape{10_000, 4 << 10, 4 << 10, 0}, true},
	{"implicit", "a region with no map clause, over pointers into two present arrays and a firstprivate scalar", usual, true},
	{"single", "a region over one present array", usual, true},
	{"widest", "a region over 40 present variables", usual, true},
	{"data", "target data that maps and unmaps two arrays around a region", usual, true},
	{"halves", "an update of the thread's own part of one present array", usual, true},
	{"table-present", "a reference to a present range, and its release", shape{10_000, 512, 512, 0.5}, false},
	{"table-churn", "the insert and the removal of a new range", varied, false},
	{"table-lookup", "a lookup by interior pointer", large, false},
	{"api", "Device.Run of a Go kernel over one present and one new slice", usual, false},
	{"api-present", "Device.Run of a Go kernel over two present slices", usual, false},
	{"graph-stencil", "1,000 empty tasks in 50 steps, each of which writes a cell and reads three of the step before", word, false},
	{"graph-tree", "1,000 empty tasks in a binary tree, each of which writes a cell and reads those of its children", word, false},
}

// The names of groups of workloads.
const everyWorkload, everyShape = "all", "shapes"

func (w *workload) isAPI() bool   { return strings.HasPrefix(w.Name, "api") }
func (w *workload) isGraph() bool { return strings.HasPrefix(w.Name, "graph-") }
func (w *workload) isOpenMP() bool {
	return !w.isAPI() && !w.isGraph() && !strings.HasPrefix(w.Name, "table-")
}

func (w *workload) answersTo(name string) bool {
	return name == w.Name || name == everyWorkload || name == everyShape && w.isShape
}

func listWorkloads() string {
	var text strings.Builder
	for _, w := range workloads {
		fmt.Fprintf(&text, "  %-14s %s%s\n", w.Name, w.Description, map[bool]string{true: " (a shape)"}[w.isShape])
	}
	return text.String() + "\nA shape runs only if it is named, or with --workloads " + everyShape + "."
}

// chooseWorkloads returns the named workloads, or the usual ones.
func chooseWorkloads(names []string) (chosen []workload, _ error) {
	for i, name := range names {
		names[i] = strings.ToLower(strings.TrimSpace(name))
		if !slices.ContainsFunc(workloads, func(w workload) bool { return w.answersTo(names[i]) }) {
			return nil, fmt.Errorf("there is no workload %q; --help lists them", name)
		}
	}
	for _, w := range workloads {
		if len(names) == 0 && !w.isShape || slices.ContainsFunc(names, w.answersTo) {
			chosen = append(chosen, w)
		}
	}
	return chosen, nil
}
