package mapping

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testing/explore"
)

// A request is one operation of a history. Its answer is whether it inserted, retained, ended or found.
type request struct {
	verb string
	span Range
}

type counted struct {
	span  Range
	count int
}

// tableModel is what the table would answer if operations came one at a time.
var tableModel = porcupine.Model{
	Init:  func() any { return []counted{} },
	Equal: func(a, b any) bool { return slices.Equal(a.([]counted), b.([]counted)) },
	Step: func(state, input, answer any) (bool, any) {
		all, r := slices.Clone(state.([]counted)), input.(request)
		i := slices.IndexFunc(all, func(c counted) bool { return c.span.Overlaps(r.span) })
		switch {
		case r.verb == "insert" && i < 0:
			return answer.(bool), append(all, counted{r.span, 1})
		case r.verb == "insert" || i < 0:
			return !answer.(bool), all
		case r.verb == "retain":
			all[i].count++
		case r.verb == "release":
			if all[i].count--; all[i].count > 0 {
				return !answer.(bool), all
			}
			all = slices.Delete(all, i, i+1)
		}
		return answer.(bool), all
	},
}

type history struct {
	table      Table
	operations []porcupine.Operation
	time       int64
}

func (h *history) do(verb string, span Range, operation func() bool) bool {
	h.time++
	call := h.time
	answer := operation()
	h.time++
	h.operations = append(h.operations, porcupine.Operation{Input: request{verb, span}, Call: call, Output: answer, Return: h.time})
	return answer
}

func (h *history) insert(span Range) (own *Entry) {
	h.do("insert", span, func() bool {
		if e, inserted := h.table.Insert(&Spec{Range: span, Base: span.Begin, Refs: Dynamic}); inserted {
			own = e
		}
		return own != nil
	})
	return own
}

func (h *history) insertReusing(span Range, last **Entry) (own *Entry) {
	h.do("insert", span, func() bool {
		if e, inserted := h.table.InsertReusing(&Spec{Range: span, Base: span.Begin, Refs: Dynamic}, last); inserted {
			own = e
		}
		return own != nil
	})
	return own
}

// insertBrief inserts and removes ranges in turn, all with one spare.
func (h *history) insertBrief(spans ...Range) {
	var last *Entry
	for _, span := range spans {
		h.release(h.insertReusing(span, &last))
	}
}

func (h *history) insertKept(span Range) *Entry {
	e := h.insert(span)
	e.Keep()
	return e
}

// revive is insert as a thread makes it that remembers e.
func (h *history) revive(e *Entry) (own *Entry) {
	h.do("insert", e.span, func() bool {
		spec := &Spec{Range: e.span, Base: e.base, Refs: Dynamic}
		if own = e; !e.Revive(spec) {
			var inserted bool
			if own, inserted = h.table.Insert(spec); !inserted {
				own = nil
			}
		}
		return own != nil
	})
	return own
}

func (h *history) retain(a HostAddr) (own *Entry) {
	h.do("retain", Range{a, a + 1}, func() bool {
		for e := h.table.At(a); e != nil && own == nil; e = h.table.At(a) {
			if _, err := e.Retain(Dynamic); err == nil {
				own = e
				break
			}
		}
		return own != nil
	})
	return own
}

func (h *history) release(e *Entry) {
	if e != nil && h.do("release", e.span, func() bool { return e.Release(Dynamic).Last }) {
		h.table.Remove(e)
	}
}

func (h *history) lookUp(a HostAddr) {
	h.do("look up", Range{a, a + 1}, func() bool { return h.table.At(a) != nil })
}

func TestEveryInterleavingOfTheTableIsLinearizable(t *testing.T) {
	const edge = 0x7000_4000_0000 // of a leaf, of a node and of a region
	small, medium, wide := Range{edge + 512, edge + 520}, Range{edge + 500, edge + 600}, Range{edge - 8, edge + 516}
	inserts := func(h *history, spans ...Range) (threads []func()) {
		h.release(h.insert(Range{edge + 2048, edge + 2056})) // makes the nodes
		for _, span := range spans {
			threads = append(threads, func() { h.insert(span) })
		}
		return threads
	}
	for name, threads := range map[string]func(h *history) []func(){
		"three size classes": func(h *history) []func() { return inserts(h, small, medium, wide) },
		"one shard":          func(h *history) []func() { return inserts(h, small, small, Range{small.End, small.End + 8}) },
		"a chain of overlaps": func(h *history) []func() {
			return inserts(h, Range{edge + 400, edge + 504}, medium, small)
		},
		"the last release against a new map": func(h *history) []func() {
			e := h.insert(small)
			return []func(){func() { h.release(e) }, func() { h.release(h.retain(small.Begin)) }, func() { h.insert(medium) }}
		},
		"a revival against inserts above and beside": func(h *history) []func() {
			e := h.insertKept(small)
			h.release(e)
			return []func(){func() { h.release(h.revive(e)) }, func() { h.insert(medium) }, func() { h.insert(small) }}
		},
		"parking against an overlap and a neighbour's removal": func(h *history) []func() {
			e, neighbour := h.insertKept(small), h.insert(Range{small.End, small.End + 8})
			return []func(){func() { h.release(e); h.revive(e) }, func() { h.release(neighbour) }, func() { h.release(h.insert(wide)) }}
		},
		"parking against forgetting": func(h *history) []func() {
			e := h.insertKept(small)
			return []func(){func() { h.release(e); h.revive(e) }, func() { h.table.Forget(e) }, func() { h.lookUp(small.Begin) }}
		},
		"a spare that moves on against a reference": func(h *history) []func() {
			return append(inserts(h), func() { h.insertBrief(small, Range{edge + 400, edge + 408}) }, func() { h.release(h.retain(small.Begin)) })
		},
		"a spare that returns against an insert of its range": func(h *history) []func() {
			var last *Entry
			threads, e := inserts(h, small), h.insertReusing(small, &last)
			return append(threads, func() { h.release(e); h.insertReusing(small, &last) })
		},
		"a spare that moves on against an insert and a lookup": func(h *history) []func() {
			return append(inserts(h, Range{small.End, small.End + 8}), func() { h.insertBrief(small, Range{edge + 400, edge + 408}, small) }, func() { h.lookUp(edge + 400) })
		},
		"the first entry above a region against one within": func(h *history) []func() { return inserts(h, small, wide) },
		"a sweep against an insert": func(h *history) []func() {
			return append(inserts(h, small), func() { h.table.root.sweep(rootShift) })
		},
		"a lookup against a replacement": func(h *history) []func() {
			e := h.insert(medium)
			return []func(){func() { h.release(e); h.insert(small) }, func() { h.lookUp(small.Begin); h.lookUp(small.Begin) }}
		},
	} {
		t.Run(name, func(t *testing.T) {
			checked := map[string]bool{}
			explore.All(t, func(*explore.Scheduler) ([]func(), func() error) {
				h := new(history)
				return threads(h), func() error {
					for _, a := range []HostAddr{edge - 8, edge + 400, edge + 502, small.Begin, small.End} {
						h.lookUp(a)
					}
					text := fmt.Sprint(h.operations)
					if checked[text] = checked[text] || porcupine.CheckOperations(tableModel, h.operations); !checked[text] {
						return errors.New("no order explains " + text)
					}
					return nil
				}
			})
		})
	}
}

func TestCountsRefuseToOverflow(t *testing.T) {
	for _, refs := range []Refs{Dynamic, Hold, Pin} {
		full := map[Refs]Refs{Dynamic: maxDynamic, Hold: maxHold * Hold, Pin: maxPins*Pin | Dynamic}[refs]
		e, _ := new(Table).Insert(&Spec{Range: Range{8, 16}, Refs: full})
		e.Reach(Ready)
		before := e.State()
		_, err := e.Retain(refs)
		require.ErrorIs(t, err, ErrOverflow)
		require.False(t, refs != Hold && e.Join())
		require.Equal(t, before, e.State())
	}
}
