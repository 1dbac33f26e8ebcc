package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/devices"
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
	// disassociated holds the entries that have ended. A construct that found one earlier still uses the block.
	disassociated []*mapping.Entry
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
		return fmt.Errorf("the buffer is on another device, number %d of its runtime", b.device.core.Number)
	}
	return b.acquire()
}

func (b *block) release() { b.users.Add(-1) }

func (b *block) retire() error {
	if b == nil || b.users.Load() == freed {
		return errFreed
	}
	b.mu.Lock("associations")
	defer b.mu.Unlock()
	if b.forgetRetired(); len(b.disassociated) > 0 || !b.users.CompareAndSwap(0, freed) {
		return errors.New("the buffer is associated or in use")
	}
	return nil
}

func (b *block) forgetRetired() {
	b.disassociated = slices.DeleteFunc(b.disassociated, func(e *mapping.Entry) bool { return e.State().Retired() })
}

func (b *block) issue(work func(*queue.Lane)) *stage {
	return &stage{device: b.device, work: queue.Issue(work)}
}

func (b *block) associate(host *mapping.Origin, size uint64, address devices.Addr) error {
	b.mu.Lock("associations")
	defer b.mu.Unlock()
	begin := mapping.HostAddr(host.Memory)
	err := b.device.core.Associate(mapping.Range{Begin: begin, End: begin + mapping.HostAddr(size)}, address, host)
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
	e := b.device.core.Table().At(mapping.HostAddr(host))
	err := b.device.core.Disassociate(mapping.HostAddr(host))
	if err == nil {
		b.disassociated = append(b.disassociated, e)
		b.forgetRetired()
		delete(b.associated, host)
		b.release()
	}
	return err
}
