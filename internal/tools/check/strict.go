package check

import (
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
)

// Strict returns a host device that is as unforgiving as a GPU. Each block is poisoned, ends
// at a page that faults, and faults itself once it has been freed. Other drivers stay as they are.
// A block counts as being on the device of the given number, until an event says where it is.
func (c *Checker) Strict(driver devices.Driver, number int) devices.Driver {
	if !platform.TraitsOf(driver.Info()).OnHost {
		return driver
	}
	return &strictDriver{Driver: driver, checker: c, number: number}
}

type strictDriver struct {
	devices.Driver
	checker *Checker
	number  int
	inUse   uint64 // under the checker's lock
}

func (d *strictDriver) NewQueue() (devices.Queue, error) {
	inner, err := d.Driver.NewQueue()
	return &strictQueue{inner, d}, err
}

// Close releases what the inner driver does not know of.
func (d *strictDriver) Close() error {
	c := d.checker
	c.locked(func() {
		for _, b := range c.blocks.Values() {
			if b.owner == d {
				c.forget(b)
			}
		}
	})
	return d.Driver.Close()
}

type strictQueue struct {
	devices.Queue
	driver *strictDriver
}

// maxPaged keeps within the 65,530 regions that Linux allows a process. Further blocks have guard zones only.
const maxPaged = 12_000

var pageSize = uint64(os.Getpagesize())

func wholePages(size uint64) uint64 { return (size + pageSize - 1) &^ (pageSize - 1) }

// guardOf returns the width of the guard zones of a block without pages. It keeps the block's alignment.
func guardOf(size uint64) uint64 { return max(min(size&-size, devices.MaxAlign), 16) }

func (q *strictQueue) Alloc(size uint64) (address devices.Addr, err error) {
	c := q.driver.checker
	c.locked(func() {
		b := &block{owner: q.driver, device: q.driver.number, isStrict: true, isPaged: c.paged < maxPaged}
		switch {
		case c.MemoryCap > 0 && size > c.MemoryCap-q.driver.inUse:
			err = fmt.Errorf("%w: %d bytes are in use, and the cap is %d", devices.ErrOutOfMemory, q.driver.inUse, c.MemoryCap)
		case b.isPaged:
			address, err = c.mapPages(b, size)
		default:
			address, err = q.padded(b, size)
		}
		if err == nil {
			q.driver.inUse, b.data = q.driver.inUse+size, spanAt(address, size)
			poison(b.usable)
			c.insert(b)
		}
	})
	return address, err
}

func (q *strictQueue) padded(b *block, size uint64) (devices.Addr, error) {
	guard := guardOf(size)
	begin, err := q.Queue.Alloc(size + 2*guard)
	b.usable = spanAt(begin, size+2*guard)
	b.extent = b.usable
	return begin + devices.Addr(guard), err
}

func mapNothing(size uint64) (uint64, error) {
	pages, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return uint64(uintptr(pages)), err
}

func unmap(s Span) { _ = unix.MunmapPtr(unsafe.Pointer(raw.Pointer[byte](s.Begin)), uintptr(s.size())) }

func (c *Checker) mapPages(b *block, size uint64) (devices.Addr, error) {
	if size >= 1<<46 {
		return 0, devices.ErrOutOfMemory
	}
	// An index that is far out lands in a guard as wide as the block.
	usable := wholePages(size)
	guard := max(min(usable, 64<<20), 16*pageSize)
	begin, err := mapNothing(usable + 2*guard)
	if err == nil {
		b.usable = spanAt(begin+guard, usable)
		b.extent = Span{begin, b.usable.End + guard}
		if err = unix.Mprotect(b.usable.bytes(), unix.PROT_READ|unix.PROT_WRITE); err != nil {
			unmap(b.extent)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("%w: the system refused %d bytes: %w", devices.ErrOutOfMemory, size, err)
	}
	c.paged++
	preferHugePages(b.usable)
	return devices.Addr(b.usable.End - size), nil
}

func (q *strictQueue) Free(address devices.Addr, size uint64) {
	c := q.driver.checker
	c.locked(func() {
		b := c.blockAt(uint64(address))
		if q.driver.inUse -= size; b.freedAt == nil { // no event came before, as for a Go Buffer
			c.retire(b, place{})
		}
		if b.isPaged { // drops the pages and keeps their addresses
			at := unsafe.Pointer(raw.Pointer[byte](b.usable.Begin))
			_, _ = unix.MmapPtr(-1, 0, at, uintptr(b.usable.size()), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)
		} else {
			q.Queue.Free(devices.Addr(b.usable.Begin), b.usable.size())
		}
		c.queueFreed(b)
	})
}

// letThrough lets a program go on after an access that a GPU would hardly notice: to a block
// that has been freed, or just beside one. It reports whether the access was such.
func (c *Checker) letThrough(address uint64) bool {
	b := c.blockAt(address)
	if b == nil || !b.isPaged || !(Span{b.usable.Begin - pageSize, b.usable.End + pageSize}).has(address) {
		return false
	}
	opened := spanAt(address&^(pageSize-1), pageSize)
	if b.usable.has(address) {
		opened = b.usable
	}
	if b.freedAt == nil && opened == b.usable || unix.Mprotect(opened.bytes(), unix.PROT_READ|unix.PROT_WRITE) != nil {
		return false
	}
	if !slices.Contains(b.opened, opened) { // several threads may have faulted at once
		b.opened = append(b.opened, opened)
		poison(opened)
	}
	return true
}

func (c *Checker) forget(b *block) {
	if now, _ := c.blocks.Get(b.extent.End); now != b {
		return
	}
	if c.blocks.Delete(b.extent.End); b.isPaged {
		unmap(b.extent)
		c.paged--
	}
}

// reaches refuses a transfer that would fault. The checker has reported it.
func (q *strictQueue) reaches(size uint64, addresses ...devices.Addr) (err error) {
	c := q.driver.checker
	c.locked(func() {
		for _, address := range addresses {
			if b := c.blockAt(uint64(address)); b != nil && (b.freedAt != nil || !b.usable.contains(spanAt(address, size))) {
				err = fmt.Errorf("%d bytes at %#x are not within a live block", size, address)
			}
		}
	})
	return err
}

func (q *strictQueue) Upload(dst devices.Addr, src []byte) error {
	if err := q.reaches(uint64(len(src)), dst); err != nil {
		return err
	}
	return q.Queue.Upload(dst, src)
}

func (q *strictQueue) Download(dst []byte, src devices.Addr) error {
	if err := q.reaches(uint64(len(dst)), src); err != nil {
		return err
	}
	return q.Queue.Download(dst, src)
}

func (q *strictQueue) Fill(dst devices.Addr, value byte, size uint64) error {
	if err := q.reaches(size, dst); err != nil {
		return err
	}
	return q.Queue.Fill(dst, value, size)
}

func (q *strictQueue) Copy(dst, src devices.Addr, size uint64) error {
	if err := q.reaches(size, dst, src); err != nil {
		return err
	}
	return q.Queue.Copy(dst, src, size)
}
