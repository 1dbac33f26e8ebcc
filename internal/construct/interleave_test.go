package construct

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/raw"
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

func TestEveryInterleavingOfConstructs(t *testing.T) {
	for name, setUp := range interleavings {
		for _, mode := range []string{"the caller runs the kernel", "an immediate driver", "an asynchronous driver"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				driver, defers := spoiling{host.New(0)}, mode == "an asynchronous driver"
				r := newRig(t, playersDriver{driver, nil, defers})
				memory, players := r.words(128), make([]*player, 3)
				for i := range players {
					players[i] = &player{directive: directive{rig: r}, callerRuns: mode == "the caller runs the kernel"}
					var err error
					players[i].lane, err = queue.NewLane(playersDriver{driver, players[i], defers})
					require.NoError(t, err)
				}
				r.run(mapping.EnterData, section(0, memory[127:])) // keeps the nodes
				explore.All(t, func(s *explore.Scheduler) ([]func(), func() error) {
					var failures []error
					clear(memory)
					for _, p := range players {
						p.Scheduler, p.failures = s, &failures
					}
					threads, after := setUp(players, memory[:3], memory[64:67])
					return threads, func() error {
						after()
						var traffic queue.Traffic
						for _, p := range players {
							p.lane.AddTraffic(&traffic)
						}
						players[0].expect(traffic.AllocatedBytes == traffic.FreedBytes, "device memory has leaked")
						return errors.Join(failures...)
					}
				})
			})
		}
	}
}
