package host

import (
	"fmt"
	"math/bits"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A sanitizedDriver has no heap. Each block is the sanitizer's, which so knows where it ends and when it is freed.
type sanitizedDriver struct {
	*driver
	tool   platform.Sanitizer
	blocks probe.Registry[devices.Addr, struct{}] // without these addresses, a leak check would take them for lost
}

func sanitized(d *driver, tool platform.Sanitizer) devices.Driver {
	return &sanitizedDriver{d, tool, probe.NewRegistry[devices.Addr, struct{}]("host pages")}
}

func (d *sanitizedDriver) NewQueue() (devices.Queue, error) {
	inner, err := d.driver.NewQueue()
	return sanitizedQueue{inner, d}, err
}

// Load runs the image's constructors.
func (d *sanitizedDriver) Load(contents []byte) (devices.Image, error) {
	d.tool.Order()
	defer d.tool.Order()
	return d.driver.Load(contents)
}

func (d *sanitizedDriver) Close() error {
	d.blocks.Range(func(block devices.Addr, _ struct{}) bool {
		d.tool.Free(block)
		return true
	})
	d.blocks.Clear()
	return d.driver.Close()
}

type sanitizedQueue struct {
	devices.Queue
	driver *sanitizedDriver
}

// Alloc aligns a block for whatever it can hold, as its size has not been rounded up to show that.
func (q sanitizedQueue) Alloc(size uint64) (block devices.Addr, _ error) {
	const leastAlign = 256
	if size <= maxBlock {
		block = q.driver.tool.Alloc(size, min(max(uint64(1)<<bits.Len64(size), leastAlign), devices.MaxAlign))
	}
	if block == 0 {
		return 0, fmt.Errorf("%w: malloc refused %d bytes", devices.ErrOutOfMemory, size)
	}
	q.driver.blocks.Store(block, struct{}{})
	return block, nil
}

func (q sanitizedQueue) Free(block devices.Addr, _ uint64) {
	q.driver.blocks.Delete(block)
	q.driver.tool.Free(block)
}

func (q sanitizedQueue) Upload(dst devices.Addr, src []byte) error {
	q.driver.tool.Copy(raw.Bytes(dst, uint64(len(src))), src)
	return nil
}

func (q sanitizedQueue) Download(dst []byte, src devices.Addr) error {
	q.driver.tool.Copy(dst, raw.Bytes(src, uint64(len(dst))))
	return nil
}

func (q sanitizedQueue) Copy(dst, src devices.Addr, size uint64) error {
	return q.Upload(dst, raw.Bytes(src, size))
}

// CopyFrom implements devices.Peers.
func (q sanitizedQueue) CopyFrom(dst devices.Addr, _ devices.Driver, src devices.Addr, size uint64) error {
	return q.Copy(dst, src, size)
}

func (q sanitizedQueue) Fill(dst devices.Addr, value byte, size uint64) error {
	q.driver.tool.Fill(dst, value, size)
	return nil
}
