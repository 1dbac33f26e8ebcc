package fakedevice

import (
	"cmp"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/queue"
)

// A fakeQueue chains its steps: each starts a goroutine once the last has ended.
type fakeQueue struct {
	driver *Driver
	last   *queue.Future // carries the first failure since the last event
}

// NewQueue implements devices.Driver.
func (d *Driver) NewQueue() (devices.Queue, error) {
	if err := d.begin(Step{Kind: "queue"}); err != nil {
		return nil, err
	}
	return &fakeQueue{d, queue.Completed(nil)}, nil
}

func (q *fakeQueue) Alloc(size uint64) (devices.Addr, error) {
	if err := q.driver.begin(Step{Kind: "alloc", Size: size}); err != nil {
		return 0, err
	}
	if size > 1<<32 {
		return 0, devices.ErrOutOfMemory
	}
	return q.driver.alloc(size), nil
}

func (q *fakeQueue) Free(block devices.Addr, size uint64) {
	q.driver.mu.Lock()
	bytes, _ := q.driver.blocks.Delete(block)
	if q.driver.mu.Unlock(); uint64(len(bytes)) != size {
		panic(fmt.Sprintf("no live block of %d bytes at %#x", size, block))
	}
	if err := q.driver.begin(Step{"free", block, size}); err != nil {
		panic(err)
	}
}

func (q *fakeQueue) enqueue(step Step, work func(memory []byte) error) error {
	previous, done := q.last, new(queue.Future)
	q.last = done
	previous.OnComplete(func(earlier error) {
		go func() { done.Complete(cmp.Or(earlier, q.perform(step, work))) }()
	})
	return nil
}

func (q *fakeQueue) perform(step Step, work func([]byte) error) (err error) {
	defer queue.Recover(&err)
	if err = q.driver.begin(step); err != nil {
		return err
	}
	var memory []byte
	if step.Size > 0 {
		if memory, err = q.driver.Memory(step.Addr, step.Size); err != nil {
			return err
		}
	}
	return work(memory)
}

func (q *fakeQueue) Upload(dst devices.Addr, src []byte) error {
	return q.enqueue(Step{"upload", dst, uint64(len(src))}, func(memory []byte) error {
		copy(memory, src)
		return nil
	})
}

func (q *fakeQueue) Download(dst []byte, src devices.Addr) error {
	return q.enqueue(Step{"download", src, uint64(len(dst))}, func(memory []byte) error {
		copy(dst, memory)
		return nil
	})
}

func (q *fakeQueue) Copy(dst, src devices.Addr, size uint64) error {
	return q.enqueue(Step{"copy", dst, size}, func(memory []byte) error {
		source, err := q.driver.Memory(src, size)
		copy(memory, source)
		return err
	})
}

func (q *fakeQueue) Fill(dst devices.Addr, value byte, size uint64) error {
	return q.enqueue(Step{"fill", dst, size}, func(memory []byte) error {
		for i := range memory {
			memory[i] = value
		}
		return nil
	})
}

func (q *fakeQueue) Launch(kernel devices.Kernel, launch *devices.Launch) error {
	run, ok := kernel.(Kernel)
	if !ok {
		return errForeignKernel
	}
	return q.enqueue(Step{Kind: "launch"}, func([]byte) error { return run(launch) })
}

func (q *fakeQueue) Record() (devices.Event, error) {
	recorded, next := event{q.driver, q.last}, new(queue.Future)
	q.last = next
	recorded.work.OnComplete(func(error) { next.Complete(nil) })
	if err := recorded.begin("record"); err != nil {
		return nil, err
	}
	return recorded, nil
}

func (q *fakeQueue) Mark() (devices.Event, error) {
	return event{q.driver, q.last}, q.driver.begin(Step{Kind: "mark"})
}

func (q *fakeQueue) Close() error {
	err := q.last.Wait()
	return cmp.Or(err, q.driver.begin(Step{Kind: "close queue"}))
}

type event struct {
	driver *Driver
	work   *queue.Future
}

// begin fails only once the work has ended, as the contract asks.
func (e event) begin(kind string) error {
	failed := true
	defer func() {
		if failed {
			_ = e.work.Wait()
		}
	}()
	err := e.driver.begin(Step{Kind: kind})
	failed = err != nil
	return err
}

func (e event) Wait() error { return cmp.Or(e.begin("wait"), e.work.Wait()) }

func (e event) Notify(done func(error)) {
	if err := e.begin("notify"); err != nil {
		panic(err)
	}
	e.work.OnComplete(done)
}
