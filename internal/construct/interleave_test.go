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
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A player is one of the program's threads under the scheduler.
type player struct {
	*rig
	*explore.Scheduler
	lane     *queue.Lane
	c        Construct
	visit    Visit
	failures *[]error
}

func (p *player) expect(holds bool, format string, args ...any) {
	if !holds {
		*p.failures = append(*p.failures, fmt.Errorf(format, args...))
	}
}

func (p *player) prepare(kind Kind, items []Item) {
	p.c.Reset(kind, p.device, p.rig, false)
	p.c.CallerRuns = true
	p.c.Adopt(&p.visit)
	for _, item := range items {
		p.c.Add(&item)
	}
}

func (p *player) drive() {
	wait, err := p.c.Advance(p.lane)
	for ; wait != nil; wait, err = p.c.Advance(p.lane) {
		p.Await(func() bool { return hasEnded(wait) })
	}
	p.expect(err == nil, "%v", err)
}

func (p *player) do(kind Kind, items ...Item) {
	p.prepare(kind, items)
	p.drive()
}

// region runs a kernel on the first item's device words, by a Visit if it can, as the C library does.
func (p *player) region(kernel func(words []uint64), items ...Item) {
	items[0].Type |= mapping.TargetParam
	first, args := items[0], make([]uint64, 1)
	visits := len(items) == 1
	if visits {
		_, visits = p.visit.Begin(p.device.Table(), []uintptr{uintptr(first.Base)}, []uintptr{uintptr(first.Begin)}, []uint64{first.Size}, []uint64{uint64(first.Type)}, args)
	}
	if !visits {
		p.do(Region, items...)
		args = p.c.Launch.Args
	}
	p.Await(nil)
	kernel(raw.Slice[uint64](args[0], int(first.Size/8)))
	if visits {
		if p.visit.End() {
			return
		}
		p.prepare(Region, items)
		p.c.Resume()
	}
	p.drive()
}

const toFrom = mapping.To | mapping.From

func increment(words []uint64) { words[0]++ }

var interleavings = map[string]func(p []*player, a, b []uint64) (threads []func(), after func()){
	"the last release against new maps": func(p []*player, a, _ []uint64) ([]func(), func()) {
		p[0].do(Enter, section(mapping.To, a))
		return []func(){
			func() { p[0].do(Exit, section(mapping.From, a)) },
			func() { p[1].region(increment, section(toFrom, a)) },
			func() { p[2].region(increment, section(toFrom, a)) },
		}, func() { p[0].expect(a[0] == 2, "%d of two increments came back", a[0]) }
	},
	"delete against hold": func(p []*player, a, _ []uint64) ([]func(), func()) {
		p[0].do(Enter, section(mapping.To, a))
		p[0].do(Enter, section(mapping.To, a))
		return []func(){
			func() { p[0].do(Exit, section(mapping.Delete|mapping.From, a)) },
			func() {
				p[1].region(func(words []uint64) {
					p[1].expect(p[1].device.Table().At(addressOf(a)) != nil, "a held entry was deleted")
					words[0]++
				}, section(toFrom|mapping.OmpxHold, a))
			},
		}, func() { p[0].expect(a[0] == 1, "the increment was lost") }
	},
	"attach against copy-back": func(p []*player, a, b []uint64) ([]func(), func()) {
		attachment := pointee(a[1:], b)
		p[0].do(Enter, section(mapping.To, a))
		return []func(){
				func() { p[0].do(Enter, attachment) },
				func() { p[1].do(Update, section(mapping.From, a)) },
			}, func() {
				p[0].expect(a[1] == uint64(addressOf(b)), "the host has the device's pointer")
				p[0].expect(raw.Slice[devices.Addr](p[0].translate(a), 2)[1] == p[0].translate(b), "the device has the host's pointer")
				p[0].do(Exit, section(mapping.Delete, a), section(0, b))
			}
	},
	"three updates at one entry's actor": func(p []*player, a, _ []uint64) (threads []func(), _ func()) {
		p[0].do(Enter, section(mapping.To, a))
		for i := range p {
			a[i] = 7
			threads = append(threads, func() { p[i].do(Update, section(mapping.To, a[i:i+1])) })
		}
		return threads, func() {
			p[0].expect([3]uint64(raw.Slice[uint64](p[0].translate(a), 3)) == [3]uint64(a), "an update was lost")
			p[0].do(Exit, section(0, a))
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

// spoiling overwrites a block as it is freed, so that a use after that shows.
type spoiling struct{ devices.Driver }

type spoilingQueue struct{ devices.Queue }

func (d spoiling) NewQueue() (devices.Queue, error) {
	q, err := d.Driver.NewQueue()
	return spoilingQueue{q}, err
}

func (q spoilingQueue) Free(block devices.Addr, size uint64) {
	_ = q.Fill(block, 0xdd, size)
	q.Queue.Free(block, size)
}

func TestEveryInterleavingOfConstructs(t *testing.T) {
	for name, setUp := range interleavings {
		t.Run(name, func(t *testing.T) {
			driver := spoiling{host.New(0)}
			r := newRig(t, driver)
			memory, players := r.words(128), make([]*player, 3)
			for i := range players {
				lane, err := queue.NewLane(driver)
				require.NoError(t, err)
				players[i] = &player{rig: r, lane: lane}
			}
			r.run(Enter, section(0, memory[127:])) // keeps the nodes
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
