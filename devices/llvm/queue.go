//go:build linux && amd64 && cgo

package llvm

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/gpumem"
	"github.com/ferry/ferry/internal/platform"
)

// Each of the library's calls waits for the device, and a stream actor must not. So a queue
// only lists its work, and whoever waits for the batch makes the calls.
type queue struct {
	*device
	gpumem.Batch
	steps    []step
	launches []*launch // reused by each batch
	launched int
	staging  []byte
	interop  *interop // once the program has asked for a stream
}

// A step is a copy, unless it has other work.
type step struct {
	dst, src             uintptr
	dstDevice, srcDevice int
	size                 uint64
	memory               []byte // the host's side, which this keeps alive and off the stack

	launch *launch
	fill   *byte
}

const (
	// Copying more than this a second time costs more than the call that merging might save.
	maxStaged   = 16 << 10
	stagingSize = 256 << 10
)

func (d *device) NewQueue() (devices.Queue, error) {
	q := &queue{device: d}
	q.Init(d.pool, q)
	return q, nil
}

func (q *queue) Close() error {
	err := batchEnd{q}.Wait()
	q.Leave()
	if q.interop != nil {
		q.idleInterops.Push(q.interop)
	}
	return err
}

func (q *queue) Stage(size int) ([]byte, error) {
	if len(q.staging)+size > cap(q.staging) {
		q.staging = make([]byte, 0, max(size, min(2*cap(q.staging), stagingSize)))
	}
	q.staging = q.staging[:len(q.staging)+size]
	return q.staging[len(q.staging)-size:], nil
}

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }

func (q *queue) Send(dst devices.Addr, src []byte) error {
	q.steps = append(q.steps, step{dst: uintptr(dst), dstDevice: q.number, src: addressOf(src), srcDevice: onHost, size: uint64(len(src)), memory: src})
	return nil
}

func (q *queue) Fetch(dst []byte, src devices.Addr) error {
	q.steps = append(q.steps, step{dst: addressOf(dst), dstDevice: onHost, src: uintptr(src), srcDevice: q.number, size: uint64(len(dst)), memory: dst})
	return nil
}

func (q *queue) Upload(dst devices.Addr, src []byte) error {
	if len(src) <= maxStaged {
		return q.UploadSmall(dst, src)
	}
	return cmp.Or(q.Flush(), q.Send(dst, src))
}

func (q *queue) Download(dst []byte, src devices.Addr) error {
	if len(dst) <= maxStaged {
		return q.DownloadSmall(dst, src)
	}
	return cmp.Or(q.Flush(), q.Fetch(dst, src))
}

// addDeviceWork lists a step that may touch any block.
func (q *queue) addDeviceWork(s step) error {
	err := q.BeforeDeviceWork()
	q.steps = append(q.steps, s)
	return err
}

func (q *queue) Fill(dst devices.Addr, value byte, size uint64) error {
	if isFresh, err := q.FillIfFresh(dst, value, size); isFresh || size == 0 {
		return err
	}
	return q.addDeviceWork(step{dst: uintptr(dst), size: size, fill: new(value)})
}

func (q *queue) Copy(dst, src devices.Addr, size uint64) error {
	return q.CopyFrom(dst, q.device, src, size)
}

func (q *queue) CopyFrom(dst devices.Addr, peer devices.Driver, src devices.Addr, size uint64) error {
	from, ok := peer.(*device)
	if !ok {
		return errors.New("the source is not a device of LLVM's runtime")
	}
	return q.addDeviceWork(step{dst: uintptr(dst), dstDevice: q.number, src: uintptr(src), srcDevice: from.number, size: size})
}

func (q *queue) Launch(given devices.Kernel, shape *devices.Launch) error {
	region, isRegion := given.(*platform.Region)
	var k *kernel
	if isRegion {
		k, _ = region.Kernel.(*kernel)
	}
	if k == nil || k.device != q.device {
		return fmt.Errorf("kernel %s is not a target region of %s", given.Name(), q.info.Name)
	}
	if q.launched == len(q.launches) {
		q.launches = append(q.launches, new(launch))
	}
	l := q.launches[q.launched]
	if err := l.set(k, region, shape); err != nil {
		return err
	}
	q.launched++
	return q.addDeviceWork(step{launch: l})
}

func (q *queue) Record() (devices.Event, error) {
	_ = q.Flush() // listing a step cannot fail
	if len(q.steps) == 0 && q.interop == nil {
		q.cuda.enter()
		q.End()
		return nil, nil
	}
	return batchEnd{q}, nil
}

type batchEnd struct{ *queue }

func (e batchEnd) Notify(done func(error)) { e.spawn(func() { done(e.Wait()) }) }

func (e batchEnd) Wait() error {
	err := e.Flush()
	if e.interop != nil {
		err = e.interop.await()
	}
	for i := 0; err == nil && i < len(e.steps); i++ {
		err = e.take(&e.steps[i])
	}
	e.Deliver(err == nil)
	e.End()
	clear(e.steps)
	e.steps, e.launched, e.staging = e.steps[:0], 0, e.staging[:0]
	return err
}

func (d *device) take(s *step) (err error) {
	switch {
	case s.launch != nil:
		return s.launch.run()
	case s.fill != nil:
		_, err = d.call(d.memset, s.dst, uintptr(*s.fill), uintptr(s.size), uintptr(d.number))
		return err
	}
	return d.copy(s.dst, s.dstDevice, s.src, s.srcDevice, s.size)
}
