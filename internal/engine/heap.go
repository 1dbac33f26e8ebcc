package engine

import (
	"container/heap"

	"github.com/ferry/ferry/internal/engine/coherence"
)

// byRank is a heap of tasks. It has their ranks beside them, since the tasks themselves are seldom in a cache.
type byRank []ranked

type ranked struct {
	rank coherence.Rank
	task *Task
}

func (h *byRank) push(t *Task) { heap.Push(h, t) }

func (h *byRank) pop() *Task { return heap.Pop(h).(*Task) }

// These implement heap.Interface.

func (h byRank) Len() int           { return len(h) }
func (h byRank) Less(i, j int) bool { return h[i].rank.Precedes(h[j].rank) }
func (h byRank) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byRank) Push(t any)        { *h = append(*h, ranked{t.(*Task).rank, t.(*Task)}) }

func (h *byRank) Pop() (t any) {
	last := len(*h) - 1
	t, (*h)[last], *h = (*h)[last].task, ranked{}, (*h)[:last]
	return t
}
