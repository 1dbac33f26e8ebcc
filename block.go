package ferry

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A block is the allocation behind some Buffers.
type block struct {
	device  *Device
	address devices.Addr
	size    uint64
	users   atomic.Int64 // operations in flight and associations, or freed

	mu         probe.Mutex
	associated map[unsafe.Pointer]struct{}
}

const freed = -1

var errFreed = errors.New("the buffer has been freed, or was never allocated")

func (b *block) acquire() error {
	for b != nil {
		users := b.users.Load()
		if users == freed {
			break
		}
		if b.users.CompareAndSwap(users, users+1) {
			return nil
		}
	}
	return errFreed
}

func (b *block) acquireOn(d *Device) error {
	if b != nil && b.device != d {
		return fmt.Errorf("the buffer is on another device, number %d of its runtime", b.device.number)
	}
	return b.acquire()
}

func (b *block) release() { b.users.Add(-1) }

func (b *block) retire() error {
	switch {
	case b != nil && b.users.CompareAndSwap(0, freed):
		return nil
	case b == nil || b.users.Load() == freed:
		return errFreed
	}
	return errors.New("the buffer is associated or in use")
}

func (b *block) issue(work func(*queue.Lane)) *stage {
	return &stage{device: b.device, work: queue.Issue(work)}
}

func (b *block) associate(host *mapping.Origin, size uint64, address devices.Addr) error {
	b.mu.Lock("associations")
	defer b.mu.Unlock()
	begin := mapping.HostAddr(host.Memory)
	err := b.device.actor.Associate(mapping.Range{Begin: begin, End: begin + mapping.HostAddr(size)}, address, host)
	if _, repeated := b.associated[host.Memory]; err == nil && !repeated {
		if b.associated == nil {
			b.associated = map[unsafe.Pointer]struct{}{}
		}
		b.associated[host.Memory] = struct{}{}
		b.users.Add(1)
	}
	return err
}

func (b *block) disassociate(host unsafe.Pointer) error {
	b.mu.Lock("associations")
	defer b.mu.Unlock()
	if _, known := b.associated[host]; !known {
		return errors.New("the slice is not associated with this buffer")
	}
	err := b.device.actor.Disassociate(mapping.HostAddr(host))
	if err == nil {
		delete(b.associated, host)
		b.release()
	}
	return err
}

// bufferOp returns an Op that keeps the blocks from being freed while its stages run.
func bufferOp(name string, dstLen, srcLen int, first func() *stage, blocks ...*block) Op {
	return stagedOp(name, func(*task) (*stage, error) {
		if dstLen != srcLen {
			return nil, fmt.Errorf("the lengths differ: %d and %d", dstLen, srcLen)
		}
		for i, b := range blocks {
			if err := b.acquire(); err != nil {
				releaseAll(blocks[:i])
				return nil, err
			}
		}
		return finally(first(), func() { releaseAll(blocks) }), nil
	})
}

func releaseAll(blocks []*block) {
	for _, b := range blocks {
		b.release()
	}
}

// finally makes cleanUp run after s and all the stages that follow it.
func finally(s *stage, cleanUp func()) *stage {
	wrapped := *s
	wrapped.then = func(err error) (*stage, error) {
		next, err := s.next(err)
		if next == nil {
			cleanUp()
			return nil, err
		}
		return finally(next, cleanUp), nil
	}
	return &wrapped
}

// copyStages carries c out, one stage for each piece of its work.
func copyStages(c *offload.Copy, dst, src *Device) *stage {
	on, work := c.Next()
	if on == nil {
		return &stage{host: func() error { return nil }}
	}
	s := &stage{device: dst, work: work}
	if on != dst.actor {
		s.device = src
	}
	s.then = func(err error) (*stage, error) {
		if err != nil || c.IsComplete() {
			return nil, err
		}
		return copyStages(c, dst, src), nil
	}
	return s
}
