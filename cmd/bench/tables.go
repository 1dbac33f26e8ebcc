package main

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/ferry/ferry/mapping"
)

// A table counts references to disjoint ranges. No workload extends a mapped range, but each table checks.
type table interface {
	retain(r mapping.Range) (isNew bool)
	release(r mapping.Range) (wasLast bool)
	holds(a mapping.HostAddr) bool
}

type tableKind struct {
	name   string
	create func() table
}

var tables = []tableKind{
	{ours, func() table { return new(ferryTable) }},
	{"mutex", func() table { return new(mutexTable) }},
	{"rwmutex", func() table { return new(readWriteTable) }},
	{"sharded", func() table { return new(shardedTable) }},
}

type ferryTable struct{ mapping.Table }

func (t *ferryTable) retain(r mapping.Range) bool {
	for e, isNew := t.At(r.Begin), false; ; e = nil {
		if e == nil {
			if e, isNew = t.Insert(&mapping.Spec{Range: r, Base: r.Begin, Refs: mapping.Dynamic}); isNew {
				e.Reach(mapping.Ready)
				return true
			}
		}
		if _, err := e.Retain(mapping.Dynamic); err == nil {
			check(e.Range().Contains(r), "an extension")
			return false
		}
	}
}

func (t *ferryTable) release(r mapping.Range) bool {
	e := t.At(r.Begin)
	last := e.Release(mapping.Dynamic).Last
	if last {
		t.Remove(e)
	}
	return last
}

func (t *ferryTable) holds(a mapping.HostAddr) bool { return t.At(a) != nil }

// A tree is what each of the baselines puts behind its locks: a B-tree, by the end of each range.
type tree struct {
	btree.Map[mapping.HostAddr, *counted]
}

type counted struct {
	mapping.Range
	refs atomic.Int64
}

func (t *tree) overlapping(r mapping.Range) (found *counted) {
	t.Ascend(r.Begin+1, func(_ mapping.HostAddr, c *counted) bool {
		if c.Begin < r.End {
			found = c
		}
		return false
	})
	return found
}

func (t *tree) holds(a mapping.HostAddr) bool { return t.overlapping(span(a, 0, 1)) != nil }

// retainIn counts r in the locked trees that may hold a part of it.
func retainIn(r mapping.Range, trees ...*tree) bool {
	for _, t := range trees {
		if c := t.overlapping(r); c != nil {
			check(c.Contains(r), "an extension")
			c.refs.Add(1)
			return false
		}
	}
	c := &counted{Range: r}
	c.refs.Store(1)
	for _, t := range trees {
		t.Set(r.End, c)
	}
	return true
}

func releaseIn(r mapping.Range, trees ...*tree) bool {
	c := trees[0].overlapping(r)
	last := c.refs.Add(-1) == 0
	for i := 0; last && i < len(trees); i++ {
		trees[i].Delete(c.End)
	}
	return last
}

type mutexTable struct {
	sync.Mutex
	tree tree
}

func (t *mutexTable) retain(r mapping.Range) bool {
	t.Lock()
	defer t.Unlock()
	return retainIn(r, &t.tree)
}

func (t *mutexTable) release(r mapping.Range) bool {
	t.Lock()
	defer t.Unlock()
	return releaseIn(r, &t.tree)
}

func (t *mutexTable) holds(a mapping.HostAddr) bool {
	t.Lock()
	defer t.Unlock()
	return t.tree.holds(a)
}

// A readWriteTable takes its write lock only to insert or to remove.
type readWriteTable struct {
	sync.RWMutex
	tree tree
}

// change adds to the count of a present range, unless that would end it.
func (t *readWriteTable) change(r mapping.Range, by int64) bool {
	t.RLock()
	defer t.RUnlock()
	for c := t.tree.overlapping(r); c != nil; {
		if refs := c.refs.Load(); refs+by == 0 {
			break
		} else if c.refs.CompareAndSwap(refs, refs+by) {
			return true
		}
	}
	return false
}

func (t *readWriteTable) retain(r mapping.Range) bool {
	if t.change(r, 1) {
		return false
	}
	t.Lock()
	defer t.Unlock()
	return retainIn(r, &t.tree)
}

func (t *readWriteTable) release(r mapping.Range) bool {
	if t.change(r, -1) {
		return false
	}
	t.Lock()
	defer t.Unlock()
	return releaseIn(r, &t.tree)
}

func (t *readWriteTable) holds(a mapping.HostAddr) bool {
	t.RLock()
	defer t.RUnlock()
	return t.tree.holds(a)
}

// A shardedTable hashes each 64 KiB of addresses to a shard. A range is in the shard of each part of it.
type shardedTable [shards]struct {
	mutexTable
	_ [64]byte
}

const shards, shardShift = 1024, 16

func shardOf(part mapping.HostAddr) int { return int(uint64(part) * 0x9e3779b97f4a7c15 >> 54) }

func (t *shardedTable) locked(r mapping.Range, retains bool) bool {
	first, last := r.Begin>>shardShift, (r.End-1)>>shardShift
	indexes := make([]int, 0, 4)
	for part := first; part <= last; part++ {
		indexes = append(indexes, shardOf(part))
	}
	slices.Sort(indexes)
	trees := make([]*tree, 0, 4)
	indexes = slices.Compact(indexes)
	for _, i := range indexes {
		t[i].Lock()
		trees = append(trees, &t[i].tree)
	}
	var changed bool
	if retains {
		changed = retainIn(r, trees...)
	} else {
		changed = releaseIn(r, trees...)
	}
	for _, i := range indexes {
		t[i].Unlock()
	}
	return changed
}

func (t *shardedTable) retain(r mapping.Range) bool  { return t.locked(r, true) }
func (t *shardedTable) release(r mapping.Range) bool { return t.locked(r, false) }

func (t *shardedTable) holds(a mapping.HostAddr) bool { return t[shardOf(a>>shardShift)].holds(a) }
