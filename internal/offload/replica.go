package offload

import (
	"bytes"
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// A replica is an image's own copy of a variable that is one on the host, such as an inline
// variable of a program and a library. The table maps the copy of the image that was loaded
// first. Code addresses its image's variables directly, so nothing can point it there.
//
// So a replica takes the mapped value before a kernel of its image, and gives back the bytes
// that have changed after it. Kernels may run side by side, as long as they have no data race.
// Between kernels it holds its own first value, which its image's destructors expect.
type replica struct {
	host    mapping.Range
	address devices.Addr

	// Whoever is making an exchange owns the rest.
	kernels int    // that are running on it
	first   []byte // its own value
	agreed  []byte // what it last took or gave back
	// These are for one exchange: the mapped copy's address or 0, and what both copies hold.
	mapped       devices.Addr
	mine, theirs []byte
}

// SharesVariables reports whether a kernel needs the work of Exchanges.
func (k *Kernel) SharesVariables() bool { return k.replicas != nil }

// Exchanges returns the work to do before and after one launch of the kernel.
func (k *Kernel) Exchanges() (before, after queue.Op) {
	return &exchange{kernel: k, starts: true}, &exchange{kernel: k}
}

// An exchange brings a kernel's replicas up to date, or the mapped copies. The exchanges of
// a device come one after another, and each waits for nothing else but the device.
type exchange struct {
	kernel *Kernel
	starts bool

	previous, done  *queue.Future
	fetched, merged bool
}

func (x *exchange) Advance(lane *queue.Lane) (*queue.Future, error) {
	if x.done == nil {
		x.done = new(queue.Future)
		x.previous = x.kernel.device.programs.lastExchange.Swap(x.done)
	}
	if x.previous != nil {
		if ended, _ := x.previous.Poll(); !ended {
			return x.previous, nil
		}
	}
	if !x.fetched {
		x.fetched = true
		for _, r := range x.kernel.replicas {
			r.fetch(lane, x.kernel.device.Table(), x.starts)
		}
	}
	wait, err := lane.Sync()
	if wait == nil && err == nil && !x.merged {
		x.merged = true
		for _, r := range x.kernel.replicas {
			r.merge(lane, x.starts)
		}
		wait, err = lane.Sync()
	}
	if wait != nil {
		return wait, nil
	}
	for _, r := range x.kernel.replicas {
		if !x.starts {
			r.kernels--
		} else if err == nil {
			r.kernels++
		}
	}
	x.done.Complete(nil)
	return nil, err
}

// fetch does nothing for a replica that the table has come to map, after the earlier image was unloaded.
func (r *replica) fetch(lane *queue.Lane, table *mapping.Table, starts bool) {
	e := table.At(r.host.Begin)
	if r.mapped = 0; e == nil || e.Storage() != mapping.Declared || e.Translate(r.host.Begin) == r.address {
		return
	}
	if r.mapped = e.Translate(r.host.Begin); r.mine == nil {
		r.mine, r.theirs, r.agreed = make([]byte, r.host.Size()), make([]byte, r.host.Size()), make([]byte, r.host.Size())
	}
	if starts {
		lane.Download(r.theirs, r.mapped, shadow.Mask{})
	}
	if !starts || r.first == nil {
		lane.Download(r.mine, r.address, shadow.Mask{})
	}
}

func (r *replica) merge(lane *queue.Lane, starts bool) {
	switch {
	case r.mapped == 0:
	case starts && r.kernels == 0:
		if r.first == nil {
			r.first = slices.Clone(r.mine)
		}
		r.agreed, r.theirs = r.theirs, r.agreed
		lane.Upload(r.address, r.agreed, shadow.Mask{})
	case starts:
		r.passOn(lane, r.theirs, r.address)
	default:
		if r.passOn(lane, r.mine, r.mapped); r.kernels == 1 {
			lane.Upload(r.address, r.first, shadow.Mask{})
		}
	}
}

// passOn copies the bytes that one side has changed to the other, and no more: somebody may be changing the rest.
func (r *replica) passOn(lane *queue.Lane, changed []byte, to devices.Addr) {
	const stride = 512 // of the search for a change
	for begin := 0; begin < len(changed); {
		limit := min(begin+stride, len(changed))
		if bytes.Equal(changed[begin:limit], r.agreed[begin:limit]) {
			begin = limit
			continue
		}
		for changed[begin] == r.agreed[begin] {
			begin++
		}
		end := begin
		for ; end < len(changed) && changed[end] != r.agreed[end]; end++ {
			r.agreed[end] = changed[end]
		}
		lane.Upload(to+devices.Addr(begin), changed[begin:end], shadow.Mask{})
		begin = end
	}
}
