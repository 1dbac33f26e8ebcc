package main

import (
	"context"
	"slices"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/mapping"
)

// The table workloads touch no memory, so they lay their addresses out as a C program's heaps are.
const (
	heaps     mapping.HostAddr = 0x7f00_0000_0000
	heapSize                   = 1 << 38
	ownRanges                  = 64
)

func heapOf(thread int) mapping.HostAddr { return heaps - mapping.HostAddr(thread+1)*heapSize/4 }

func span(base mapping.HostAddr, offset, size uint64) mapping.Range {
	return mapping.Range{Begin: base + mapping.HostAddr(offset), End: base + mapping.HostAddr(offset+size)}
}

func tableWorkload(side, name string, s shape) (w goWorkload) {
	t := tables[slices.IndexFunc(tables, func(k tableKind) bool { return k.name == side })].create()
	if ferry, ok := t.(*ferryTable); ok {
		w.retries = ferry.Retries
	}
	for i := range uint64(s.Table) {
		check(t.retain(span(heaps, 64*i, 32)), "a resident mapping")
	}
	common := heaps + heapSize
	switch name {
	case "table-lookup":
		w.run = func(th *thread) {
			for th.more() {
				check(t.holds(heaps+mapping.HostAddr(64*th.draw(uint64(s.Table))+16)), "a lookup")
			}
		}
	case "table-churn":
		w.run = func(th *thread) {
			for own := heapOf(th.number); th.more(); {
				r, private := span(own, 8*th.draw(1<<16), th.length(&s)), !th.shares(&s)
				if !private {
					r = span(common, th.draw(ownRanges)*s.MaxBytes, s.MaxBytes)
				}
				isNew, wasLast := t.retain(r), t.release(r)
				check(!private || isNew && wasLast, "the life of a new range")
			}
		}
	default:
		w.run = func(th *thread) { retainPresent(t, th, &s, [2]mapping.HostAddr{heapOf(th.number), common}) }
	}
	return w
}

func retainPresent(t table, th *thread, s *shape, bases [2]mapping.HostAddr) {
	each := func(change func(mapping.Range) bool) {
		for i := range uint64(2 * ownRanges) {
			check(change(span(bases[i%2], i/2*s.MaxBytes, s.MaxBytes)) || i%2 == 1, "the counts of the thread's own ranges")
		}
	}
	each(t.retain)
	for th.more() {
		base := bases[0]
		if th.shares(s) {
			base = bases[1]
		}
		r := span(base, th.draw(ownRanges)*s.MaxBytes, th.length(s))
		check(!t.retain(r) && !t.release(r), "a present range")
	}
	each(t.release)
}

var add = ferry.Func("add", func(team *ferry.Team) error {
	ferry.Arg[[]int](team, 0)[0] += ferry.Arg[[]int](team, 1)[0]
	return nil
})

func apiWorkload(s shape, number int, inputIsPresent bool) goWorkload {
	ctx, words := context.Background(), int(s.MaxBytes+7)/8
	rt, err := ferry.Open(nil)
	check(err == nil && number < len(rt.Devices()), "there is no such host device")
	device, resident, common := rt.Device(number), make([]int, 8*s.Table), slices.Repeat([]int{1}, words)
	run := func(op ferry.Op) { check(device.Run(ctx, op) == nil, "an operation failed") }
	for i := range s.Table {
		run(ferry.Enter(ferry.Slice(ferry.To, resident[8*i:][:4])))
	}
	return goWorkload{retries: func() uint64 { return device.Stats().TableRetries }, run: func(th *thread) {
		sum, own := make([]int, words), slices.Clone(common)
		run(ferry.Enter(ferry.Slice(ferry.To, sum)))
		if inputIsPresent {
			run(ferry.Enter(ferry.Slice(ferry.To, own), ferry.Slice(ferry.To, common)))
			defer run(ferry.Exit(ferry.Slice(ferry.Release, own), ferry.Slice(ferry.Release, common)))
		}
		for th.more() {
			input := own[:(th.length(&s)+7)/8]
			if th.shares(&s) {
				input = common
			}
			run(ferry.Target(add, ferry.Slice(ferry.ToFrom, sum), ferry.Slice(ferry.To, input)))
		}
		run(ferry.Exit(ferry.Slice(ferry.From, sum)))
		check(sum[0] == th.ops, "the sum")
	}}
}
