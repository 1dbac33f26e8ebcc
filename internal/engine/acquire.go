package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/engine/coherence"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// handleOp returns an operation that is ordered by the handles that maps name.
func handleOp(name string, maps []Map, begin func(*Task) (*stage, error)) Op {
	op := stagedOp(name, func(t *Task) (*stage, error) {
		for i := range t.maps {
			if m := &t.maps[i]; m.Form != FormHandle {
				return nil, fmt.Errorf("argument %d does not come from a Handle", i)
			} else if h := m.Details.Handle; errors.Is(h.datum.Shape.Err, coherence.ErrUnregistered) {
				return nil, fmt.Errorf("%s: %w", h.nameIn(m), coherence.ErrUnregistered)
			}
		}
		return begin(t)
	})
	op.many, op.usesHandles = slices.Clone(maps), true
	return op
}

func mapsOf(handles []*Handle, access mapping.Type) []Map {
	maps := make([]Map, len(handles))
	for i, h := range handles {
		maps[i] = h.As(access)
	}
	return maps
}

// Prefetch makes data valid on the task's device.
func Prefetch(handles []*Handle) Op {
	return handleOp("prefetch", mapsOf(handles, mapping.To), func(t *Task) (*stage, error) {
		claim := new(coherence.Claim)
		fetch := &stage{poll: func() (*queue.Future, error) { return claim.Advance(nil) }}
		return finally(fetch, func() { claim.End(coherence.Untouched) }), t.beginClaim(claim)
	})
}

// Acquire runs f, which may be nil, while the host has the data that maps name.
func Acquire(f func(context.Context) error, maps []Map) Op {
	return handleOp("acquire", maps, func(t *Task) (*stage, error) {
		if f == nil && slices.ContainsFunc(t.maps, func(m Map) bool { return m.Type.Has(mapping.From) }) {
			return nil, errors.New("without a function it can only read")
		} else if f == nil {
			return comeHome(t.maps), nil
		}
		body := t.body(func(ctx context.Context) error {
			countAcquirers(t.maps, 1)
			defer countAcquirers(t.maps, -1)
			return f(ctx)
		})
		body.then = func(bodyErr error) (*stage, error) { return surveyAgain(t.maps, bodyErr) }
		home := comeHome(t.maps)
		home.then = unlessFailed(body)
		return home, nil
	})
}

func countAcquirers(maps []Map, change int32) {
	for i := range maps {
		maps[i].Details.Handle.acquirers.Add(change)
	}
}

// comeHome fetches what is read. Only when all of that has come does it take what is written from the devices.
func comeHome(maps []Map) *stage {
	return until(func() *queue.Future {
		var transfers []*queue.Future
		for i := range maps {
			if maps[i].Type.Has(mapping.To) {
				if transfer := maps[i].Details.Handle.datum.BringHome(); transfer != nil {
					transfers = append(transfers, transfer)
				}
			}
		}
		if transfers != nil {
			return queue.Join(transfers...)
		}
		for i := range maps {
			if maps[i].Type.Has(mapping.From) {
				if writeBack := maps[i].Details.Handle.datum.TakeHome(); writeBack != nil {
					return writeBack
				}
			}
		}
		return nil
	})
}

// discard frees the devices' copies of data that the host has taken.
func discard(handles []*Handle, then func(error) (*stage, error)) *stage {
	var freed []*queue.Future
	for _, h := range handles {
		freed = append(freed, h.datum.Discard())
	}
	all := queue.Join(freed...)
	return &stage{then: then, poll: func() (*queue.Future, error) {
		if done, err := all.Poll(); done {
			return nil, err
		}
		return all, nil
	}}
}

// surveyAgain follows the pointers of the deep structures that the host may have changed.
func surveyAgain(maps []Map, bodyErr error) (*stage, error) {
	var changed []*Handle
	for i := range maps {
		h := maps[i].Details.Handle
		if shape := &h.datum.Shape; maps[i].Type.Has(mapping.From) && (shape.Packing != nil || shape.Err != nil) {
			changed = append(changed, h)
		}
	}
	if changed == nil {
		return nil, bodyErr
	}
	slices.SortFunc(changed, func(a, b *Handle) int { return cmp.Compare(a.number, b.number) })
	changed = slices.Compact(changed)
	return discard(changed, func(freeErr error) (*stage, error) {
		for _, h := range changed { // nodes may have moved from one to another
			h.leaveRegistry()
			h.datum.Shape = coherence.Shape{Err: errors.New("a mapper ended its goroutine")}
		}
		return &stage{host: func() error {
			errs := []error{bodyErr, freeErr}
			for _, h := range changed {
				h.datum.Shape = h.survey()
				errs = append(errs, h.datum.Shape.Err)
			}
			return errors.Join(errs...)
		}}, nil
	}), nil
}

// Unregister brings the data home, and frees the devices' copies.
func Unregister(handles []*Handle) Op {
	op := handleOp("unregister", mapsOf(handles, toFrom), func(t *Task) (*stage, error) {
		home := comeHome(t.maps)
		home.then = func(err error) (*stage, error) {
			if err != nil {
				return nil, err
			}
			return discard(handles, func(err error) (*stage, error) {
				for _, h := range handles {
					h.leaveRegistry()
					h.datum.Shape = coherence.Shape{Err: coherence.ErrUnregistered}
					h.runtime.registry.handles.Delete(h.number)
				}
				return nil, cmp.Or(err, t.inherited())
			}), nil
		}
		return home, nil
	})
	op.cleansUp = true
	return op
}

// unregisterAll is for a runtime that has no task left. One handle's failure does not keep the others from coming home.
func (rt *Runtime) unregisterAll() error {
	var handles []*Handle
	var work []*queue.Future
	rt.registry.handles.Range(func(_ devices.Addr, h *Handle) bool {
		handles = append(handles, h)
		if transfer := h.datum.BringHome(); transfer != nil {
			work = append(work, transfer)
		}
		return true
	})
	rt.registry.handles.Clear()
	if err := queue.Join(work...).Wait(); err != nil {
		return fmt.Errorf("ferry: bring registered data back to the host: %w", err)
	}
	for _, h := range handles { // a checker would take their blocks for leaks
		h.datum.TakeHome()
		work = append(work, h.datum.Discard())
	}
	if err := queue.Join(work...).Wait(); err != nil {
		return fmt.Errorf("ferry: free registered data: %w", err)
	}
	return nil
}
