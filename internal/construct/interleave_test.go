package construct

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/share"
	"github.com/ferry/ferry/internal/testing/explore"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A player is one of the program's threads under the scheduler.
type player struct {
	directive
	*explore.Scheduler
	lane                     *queue.Lane
	deferring                *deferringQueue // nil on an immediate device
	callerRuns, failsUploads bool
	uploading                *[]devices.Addr // the words that all players are in the middle of
	failures                 *[]error
}

func (p *player) expect(holds bool, format string, args ...any) {
	if !holds {
		*p.failures = append(*p.failures, fmt.Errorf(format, args...))
	}
}

// Run implements Stream. While it waits it plays the device too, one piece of work at a time.
func (p *player) Run(op queue.Op) error {
	wait, err := op.Advance(p.lane)
	for ; wait != nil; wait, err = op.Advance(p.lane) {
		for p.deferring != nil && len(p.deferring.work) > 0 {
			p.Await(nil)
			p.deferring.step()
		}
		p.Await(func() bool { return hasEnded(wait) })
	}
	return err
}

func (p *player) do(kind mapping.Directive, rows ...mapping.Row) {
	p.prepare(kind, rows, nil)
	_, err := p.Construct.Run(p)
	p.expect(err == nil, "%v", err)
}

// try runs a kernel on the first row's device words.
func (p *player) try(kernel func(words []uint64) error, rows ...mapping.Row) error {
	rows[0].Type |= mapping.TargetParam
	run := fakedevice.Kernel(func(launch *devices.Launch) error {
		p.Await(nil)
		return kernel(raw.Slice[uint64](launch.Args[0], int(rows[0].Size/8)))
	})
	p.prepare(mapping.Region, rows, nil)
	p.Kernel, p.CallerRuns = run, p.callerRuns
	outcome, err := p.Construct.Run(p)
	if outcome == KernelDue {
		_ = run(&p.Launch)
		_, err = p.Construct.Run(p)
	}
	return err
}

func (p *player) region(kernel func(words []uint64), rows ...mapping.Row) {
	err := p.try(func(words []uint64) error { kernel(words); return nil }, rows...)
	p.expect(err == nil, "%v", err)
}

// openBoard has two disjoint updates meet at the entry's actor, which then leaves its turn to be shared.
func (p *player) openBoard(words []uint64) {
	e := p.rig.device.Table().At(addressOf(words))
	claims := []share.Claim{{Begin: 1, End: 2}, {Begin: 2, End: 3}}
	p.rig.device.Order(e, &actors.Update{Claim: &claims[0]})
	p.rig.device.Order(e, &actors.Update{Claim: &claims[1]})
	p.rig.device.EndTurn(e)
	p.expect(claims[1].IsSeated(), "the turn is not shared")
	claims[1].Leave()
}

// learn leaves the arrays parked, and known to p's memo.
func (p *player) learn(a, b []uint64) {
	for range 2 {
		p.region(func([]uint64) {}, section(0, a), section(0, b))
	}
}

func increment(words []uint64) { words[0]++ }

var interleavings = map[string]func(p []*player, a, b []uint64) (threads []func(), after func()){
	"the last release against new maps": func(p []*player, a, _ []uint64) ([]func(), func()) {
		p[0].do(mapping.EnterData, section(mapping.To, a))
		return []func(){
			func() { p[0].do(mapping.ExitData, section(mapping.From, a)) },
			func() { p[1].region(increment, section(toFrom, a)) },
			func() { p[2].region(increment, section(toFrom, a)) },
		}, func() { p[0].expect(a[0] == 2, "%d of two increments came back", a[0]) }
	},
	"delete against hold": func(p []*player, a, _ []uint64) ([]func(), func()) {
		p[0].do(mapping.EnterData, section(mapping.To, a))
		p[0].do(mapping.EnterData, section(mapping.To, a))
		return []func(){
			func() { p[0].do(mapping.ExitData, section(mapping.Delete|mapping.From, a)) },
			func() {
				p[1].region(func(words []uint64) {
					p[1].expect(p[1].rig.device.Table().At(addressOf(a)) != nil, "a held entry was deleted")
					words[0]++
				}, section(toFrom|mapping.OmpxHold, a))
			},
		}, func() { p[0].expect(a[0] == 1, "the increment was lost") }
	},
	"attach against copy-back": func(p []*player, a, b []uint64) ([]func(), func()) {
		attachment := pointee(a[1:], b)
		p[0].do(mapping.EnterData, section(mapping.To, a))
		return []func(){
				func() { p[0].do(mapping.EnterData, attachment) },
				func() { p[1].do(mapping.Update, section(mapping.From, a)) },
			}, func() {
				p[0].expect(a[1] == uint64(addressOf(b)), "the host has the device's pointer")
				p[0].expect(raw.Slice[devices.Addr](p[0].translate(a), 2)[1] == p[0].translate(b), "the device has the host's pointer")
				p[0].do(mapping.ExitData, section(mapping.Delete, a), section(0, b))
			}
	},
	"three updates at one entry's actor": func(p []*player, a, _ []uint64) (threads []func(), _ func()) {
		p[0].do(mapping.EnterData, section(mapping.To, a))
		for i := range p {
			a[i] = 7
			threads = append(threads, func() { p[i].do(mapping.Update, section(mapping.To, a[i:i+1])) })
		}
		return threads, func() {
			p[0].expect([3]uint64(raw.Slice[uint64](p[0].translate(a), 3)) == [3]uint64(a), "an update was lost")
			p[0].do(mapping.ExitData, section(0, a))
		}
	},
	"two regions over what neither finds mapped": func(p []*player, a, _ []uint64) ([]func(), func()) {
		return []func(){
			func() { p[0].region(increment, section(toFrom, a)) },
			func() { p[1].region(increment, section(toFrom, a)) },
		}, func() { p[0].expect(a[0] == 2, "%d of two increments came back", a[0]) }
	},
	"a rejected region against one that shares its new entry": func(p []*player, a, b []uint64) ([]func(), func()) {
		p[0].do(mapping.EnterData, section(0, b[:1]))
		return []func(){
				func() {
					err := p[0].try(nil, section(toFrom, a), section(toFrom, b))
					p[0].expect(errors.Is(err, ErrExtension), "the extension gave %v", err)
				},
				func() { p[1].region(increment, section(toFrom|mapping.Always, a)) },
			}, func() {
				p[0].expect(a[0] == 1, "the increment was lost")
				p[0].do(mapping.ExitData, section(0, b[:1]))
			}
	},
	"a region that runs out of memory against one that shares its new entry": func(p []*player, a, _ []uint64) ([]func(), func()) {
		return []func(){
			func() {
				err := p[0].try(nil, section(toFrom, a), mapping.Row{Base: 1 << 55, Begin: 1 << 55, Size: 1 << 50})
				p[0].expect(errors.Is(err, devices.ErrOutOfMemory), "the allocation gave %v", err)
			},
			func() { p[1].region(increment, section(toFrom|mapping.Always, a)) },
		}, func() { p[0].expect(a[0] == 1, "the increment was lost") }
	},
	"a failed kernel against a map of its new entry": func(p []*player, a, _ []uint64) ([]func(), func()) {
		a[1] = 7
		return []func(){
				func() { _ = p[0].try(func([]uint64) error { return errInjected }, section(mapping.To, a)) },
				func() { p[1].do(mapping.EnterData, section(mapping.To, a)) },
			}, func() {
				p[0].expect(raw.Slice[uint64](p[0].translate(a), 2)[1] == 7, "the entry is not whole")
				p[0].do(mapping.ExitData, section(0, a))
			}
	},
	"a failed upload against a region over the same bytes": func(p []*player, a, _ []uint64) ([]func(), func()) {
		a[1] = 7
		p[0].failsUploads = true
		return []func(){
			func() { _ = p[0].try(func([]uint64) error { return nil }, section(mapping.To, a)) },
			func() {
				err := p[1].try(func(words []uint64) error {
					p[1].expect(words[1] == 7, "a kernel saw bytes that never arrived")
					return nil
				}, section(mapping.To, a))
				p[1].expect(err == nil || errors.Is(err, errInjected), "%v", err)
			},
		}, func() { p[0].failsUploads = false }
	},
	"two releases against a loan": func(p []*player, a, _ []uint64) ([]func(), func()) {
		p[0].do(mapping.EnterData, section(mapping.To, a))
		p[2].region(increment, section(toFrom, a))
		return []func(){
			func() { p[0].do(mapping.ExitData, section(mapping.From, a)) },
			func() { p[1].region(func([]uint64) {}, section(toFrom|mapping.OmpxHold, a)) },
			func() { p[2].region(increment, section(toFrom, a), section(toFrom, a[1:])) },
		}, func() { p[0].expect(a[0] == 2, "%d of two increments came back", a[0]) }
	},
	"delete against a kernel": func(p []*player, a, b []uint64) ([]func(), func()) {
		a[1] = 7
		p[0].do(mapping.EnterData, section(mapping.To, a))
		return []func(){
			func() { p[0].do(mapping.ExitData, section(mapping.Delete, a)) },
			func() {
				p[1].region(func(words []uint64) { p[1].expect(words[1] == 7, "a kernel's storage was freed") }, section(mapping.To, a), section(toFrom, b))
			},
		}, func() {}
	},
	"the last release against an update": func(p []*player, a, _ []uint64) ([]func(), func()) {
		a[1] = 7
		p[0].do(mapping.EnterData, section(mapping.To, a))
		return []func(){
			func() { p[0].do(mapping.ExitData, section(mapping.From, a)) },
			func() { p[1].do(mapping.Update, section(mapping.From, a)) },
		}, func() { p[0].expect(a[1] == 7, "freed storage was copied back") }
	},
	"a region against one over a part of its array": func(p []*player, a, _ []uint64) ([]func(), func()) {
		var ran uint64
		return []func(){
			func() {
				err := p[0].try(func(words []uint64) error { words[1]++; ran++; return nil }, section(toFrom, a))
				p[0].expect(err == nil || errors.Is(err, ErrExtension), "%v", err)
			},
			// Only the part is copied back if this region ends the whole, and the part is all that changes.
			func() { p[1].region(func(words []uint64) { words[0]++; ran++ }, section(toFrom, a[1:2])) },
		}, func() { p[0].expect(a[1] == ran, "%d of %d increments came back", a[1], ran) }
	},
	"updates that share a turn against one that overlaps both": func(p []*player, a, _ []uint64) (threads []func(), _ func()) {
		p[0].do(mapping.EnterData, section(mapping.To, a))
		p[0].openBoard(a)
		for i, part := range [][]uint64{a[:1], a[1:2], a[:2]} {
			threads = append(threads, func() { p[i].do(mapping.Update, section(mapping.To, part)) })
		}
		return threads, func() { p[0].do(mapping.ExitData, section(0, a)) }
	},
	"an update that shares a turn against an attachment": func(p []*player, a, b []uint64) ([]func(), func()) {
		attachment := pointee(a[1:], b)
		p[0].do(mapping.EnterData, section(mapping.To, a))
		p[0].openBoard(a)
		return []func(){
				func() { p[0].do(mapping.EnterData, attachment) },
				func() { p[1].do(mapping.Update, section(mapping.To, a[1:2])) },
			}, func() {
				p[0].expect(raw.Slice[devices.Addr](p[0].translate(a), 2)[1] == p[0].translate(b), "the device has the host's pointer")
				p[0].do(mapping.ExitData, section(mapping.Delete, a), section(0, b))
			}
	},
	"[A, B] against [B, A]": func(p []*player, a, b []uint64) (threads []func(), _ func()) {
		a[0], b[0] = 1, 2
		for i, pair := range [][2][]uint64{{a, b}, {b, a}} {
			threads = append(threads, func() {
				p[i].region(func(first []uint64) {
					p[i].expect(first[1] != uint64(addressOf(pair[1])), "a kernel saw the host's pointer")
					second := raw.Slice[uint64](first[1], 2)
					p[i].expect(first[0]+second[0] == 3 && raw.Pointer[uint64](second[1]) == &first[0], "a kernel saw half a mapping")
				}, section(mapping.To, pair[0]), pointee(pair[0][1:], pair[1]), pointee(pair[1][1:], pair[0]))
			})
		}
		pointee(a[1:], b)
		pointee(b[1:], a)
		return threads, func() {}
	},
}

// A mode is one way for the players' constructs to run.
type mode struct {
	callerRuns, defers, isListed bool
	hasMemo                      bool // with both arrays parked, so that they are revived and lent
}

var modes = map[string]mode{
	"the caller runs the kernel": {callerRuns: true, hasMemo: true}, "an immediate driver": {}, "an asynchronous driver": {defers: true, hasMemo: true},
	"lists": {callerRuns: true, isListed: true, hasMemo: true}, "lists on an asynchronous driver": {defers: true, isListed: true},
}

// onlyIn limits the scenarios that take longest to the modes that differ for them.
var onlyIn = map[string][]string{
	"two releases against a loan":                              {"the caller runs the kernel", "lists"},
	"three updates at one entry's actor":                       {"the caller runs the kernel", "lists on an asynchronous driver"},
	"updates that share a turn against one that overlaps both": {"an immediate driver"},
}

func TestEveryInterleavingOfConstructs(t *testing.T) {
	for name, setUp := range interleavings {
		for modeName, mode := range modes {
			if only, isLimited := onlyIn[name]; isLimited && !slices.Contains(only, modeName) {
				continue
			}
			t.Run(name+"/"+modeName, func(t *testing.T) {
				driver, defers := spoiling{host.New(0)}, mode.defers
				r := newRig(t, playersDriver{driver, nil, defers})
				memory, players, uploading := r.words(128), make([]*player, 3), new([]devices.Addr)
				for i := range players {
					players[i] = &player{directive: directive{rig: r, isListed: mode.isListed}, callerRuns: mode.callerRuns, uploading: uploading}
					var err error
					players[i].lane, err = queue.NewLane(playersDriver{driver, players[i], defers})
					require.NoError(t, err)
				}
				r.run(mapping.EnterData, section(0, memory[127:])) // keeps the nodes
				explore.All(t, func(s *explore.Scheduler) ([]func(), func() error) {
					var failures []error
					clear(memory)
					a, b := memory[:3], memory[64:67]
					for _, p := range players {
						if p.Scheduler, p.failures = s, &failures; mode.hasMemo {
							p.SwapMemo(NewMemo())
							p.learn(a, b)
						}
					}
					threads, after := setUp(players, a, b)
					return threads, func() error {
						after()
						var traffic queue.Traffic
						for _, p := range players {
							p.lane.AddTraffic(&traffic)
							p.SwapMemo(nil).Close()
						}
						players[0].expect(traffic.AllocatedBytes == traffic.FreedBytes, "device memory has leaked")
						return errors.Join(failures...)
					}
				})
			})
		}
	}
}
