package main

import (
	"context"
	"slices"

	"github.com/ferry/ferry"
)

// The other sides of a graph that are in Go. On the first, ferry chooses among four devices and copies between them.
const placed, goroutines = "ferry-placed", "goroutines"

const graphTasks, graphWidth = 1000, 20

// A graph is tasks in a sequential order. Each adds 1 and its inputs to its output, so that
// the result can be checked. All have ended once the last graphWidth have.
type graph struct {
	cells int
	nodes []node
}

type node struct {
	output int
	inputs []int
}

func stencil() *graph {
	g := &graph{cells: 2 * graphWidth}
	for task := range graphTasks {
		row, column := task/graphWidth%2*graphWidth, task%graphWidth
		beside := func(step int) int { return graphWidth - row + (column+step+graphWidth)%graphWidth }
		g.nodes = append(g.nodes, node{row + column, []int{beside(-1), beside(0), beside(1)}})
	}
	return g
}

func binaryTree() *graph {
	g := &graph{cells: graphTasks}
	for output := graphTasks - 1; output >= 0; output-- {
		children := slices.DeleteFunc([]int{2*output + 1, 2*output + 2}, func(child int) bool { return child >= graphTasks })
		g.nodes = append(g.nodes, node{output, children})
	}
	return g
}

func (n *node) apply(cells []uint64) {
	for _, input := range n.inputs {
		cells[n.output] += cells[input]
	}
	cells[n.output]++
}

func graphWorkload(side string, g *graph, device int) (w goWorkload) {
	run := g.runOnGoroutines
	if side != goroutines {
		rt, err := ferry.Open(nil)
		check(err == nil && device < len(rt.Devices()), "there is no such host device")
		submit := rt.Device(device).Submit
		if side == placed {
			submit = rt.Submit
		}
		run = func(th *thread, cells []uint64) { g.runOnFerry(th, cells, rt, submit) }
	}
	w.run = func(th *thread) {
		cells, expected := make([]uint64, g.cells), make([]uint64, g.cells)
		run(th, cells)
		for i := range th.ops * graphTasks {
			g.nodes[i%graphTasks].apply(expected)
		}
		check(slices.Equal(cells, expected), "the cells")
	}
	return w
}

func mixOf(inputs int) *ferry.Kernel {
	return ferry.Func("mix", func(team *ferry.Team) error {
		sum := uint64(1)
		for i := range inputs {
			sum += *ferry.Arg[*uint64](team, i+1)
		}
		*ferry.Arg[*uint64](team, 0) += sum
		return nil
	})
}

type submitter func(context.Context, ferry.Op, ...ferry.Dependence) *ferry.Future

func (g *graph) runOnFerry(th *thread, cells []uint64, rt *ferry.Runtime, submit submitter) {
	ctx, handles, kernels := context.Background(), make([]*ferry.Handle, g.cells), []*ferry.Kernel{mixOf(0), mixOf(1), mixOf(2), mixOf(3)}
	for i := range handles {
		var err error
		handles[i], err = ferry.RegisterPointer(rt, &cells[i])
		check(err == nil, "a registration")
	}
	var args []ferry.Map
	var last [graphWidth]*ferry.Future
	for th.more() {
		for i, n := range g.nodes {
			args = append(args[:0], handles[n.output].ReadWrite())
			for _, input := range n.inputs {
				args = append(args, handles[input].Read())
			}
			last[i%graphWidth] = submit(ctx, ferry.Target(kernels[len(n.inputs)], args...))
		}
		check(ferry.Join(last[:]...).Wait(ctx) == nil, "a task failed")
	}
	check(rt.Run(ctx, ferry.Unregister(handles...)) == nil, "the way home")
}

// runOnGoroutines is what a program would write for itself: a goroutine and a channel for each task, and no data to move.
func (g *graph) runOnGoroutines(th *thread, cells []uint64) {
	writers, readers := make([]chan struct{}, g.cells), make([][]chan struct{}, g.cells)
	var last [graphWidth]chan struct{}
	for th.more() {
		for i := range g.nodes {
			n, done := &g.nodes[i], make(chan struct{})
			before := append(append(make([]chan struct{}, 0, 8), writers[n.output]), readers[n.output]...)
			for _, input := range n.inputs {
				before, readers[input] = append(before, writers[input]), append(readers[input], done)
			}
			writers[n.output], readers[n.output], last[i%graphWidth] = done, readers[n.output][:0], done
			go func() {
				for _, other := range before {
					if other != nil {
						<-other
					}
				}
				n.apply(cells)
				close(done)
			}()
		}
		for _, done := range last {
			<-done
		}
	}
}
