package offload

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// A Copy moves runs of bytes between any two devices, of one kind or not. A nil device is the host.
type Copy struct {
	Dst, Src      *Device
	Runs, RunSize uint64
	// At returns the addresses of a run.
	At func(run uint64) (dst, src uint64)

	stage copyStage
	relay relay
}

// OneRun returns the copy of contiguous bytes. Its devices are yet to be set.
func OneRun(dst, src, size uint64) *Copy {
	return &Copy{Runs: min(size, 1), RunSize: size, At: func(uint64) (_, _ uint64) { return dst, src }}
}

type copyStage uint8

const (
	copyDirectly copyStage = iota
	relayToHost
	relayToDevice
	copyEnded
)

// RelaySize bounds the host memory that one copy uses between devices that cannot reach each other.
const RelaySize = 4 << 20

// A relay holds the pieces that are on their way through the host.
type relay struct {
	buffer      []byte
	pieces      []piece
	run, offset uint64 // where the next piece begins
}

type piece struct {
	dst   devices.Addr
	bytes []byte
}

// Next returns the copy's next work and its device, or a nil device when the copy is complete.
// That work must have succeeded before Next is called again. No stream is held in between.
func (c *Copy) Next() (*Device, queue.Op) {
	switch c.stage {
	case copyDirectly:
		c.stage = copyEnded
		return c.direct()
	case relayToHost:
		c.stage = relayToDevice
		return c.Src, queue.Issue(c.fillRelay)
	case relayToDevice:
		if c.stage = relayToHost; c.relay.run == c.Runs {
			c.stage = copyEnded
		}
		return c.Dst, queue.Issue(c.emptyRelay)
	}
	return nil, nil
}

// IsComplete reports whether Next has no more work.
func (c *Copy) IsComplete() bool { return c.stage == copyEnded }

// Copy carries c out on the thread's streams.
func (t *Thread) Copy(c *Copy) error {
	for d, work := c.Next(); d != nil; d, work = c.Next() {
		if err := t.Run(d, work); err != nil {
			return err
		}
	}
	return nil
}

func onHost(d *Device) bool { return d == nil || d.OnHost }

func (c *Copy) direct() (*Device, queue.Op) {
	switch {
	case c.Runs == 0:
		return nil, nil
	case c.Dst == nil && c.Src == nil:
		c.each(func(dst, src devices.Addr) { copy(raw.Bytes(dst, c.RunSize), raw.Bytes(src, c.RunSize)) })
		return nil, nil
	case c.Dst == nil || c.Dst.OnHost && !onHost(c.Src):
		return c.Src, queue.Issue(func(lane *queue.Lane) {
			c.each(func(dst, src devices.Addr) { lane.Download(raw.Bytes(dst, c.RunSize), src, shadow.Mask{}) })
		})
	}
	return c.Dst, queue.Issue(c.pull)
}

// pull copies on the destination's lane. Only that lane can tell whether the relay is needed.
func (c *Copy) pull(lane *queue.Lane) {
	switch {
	case c.Src == c.Dst:
		c.each(func(dst, src devices.Addr) { lane.Copy(dst, src, c.RunSize) })
	case c.Src != nil && lane.HasPeers() && c.Src.Info().Kind == c.Dst.Info().Kind:
		c.each(func(dst, src devices.Addr) { lane.CopyFrom(dst, c.Src.Driver, src, c.RunSize) })
	case onHost(c.Src):
		c.each(func(dst, src devices.Addr) { lane.Upload(dst, raw.Bytes(src, c.RunSize), shadow.Mask{}) })
	default:
		c.stage, c.relay.buffer = relayToHost, make([]byte, min(c.Runs*c.RunSize, RelaySize))
	}
}

func (c *Copy) each(issue func(dst, src devices.Addr)) {
	for run := range c.Runs {
		dst, src := c.At(run)
		issue(devices.Addr(dst), devices.Addr(src))
	}
}

func (c *Copy) fillRelay(lane *queue.Lane) {
	r := &c.relay
	r.pieces = r.pieces[:0]
	for room := r.buffer; len(room) > 0 && r.run < c.Runs; {
		dst, src := c.At(r.run)
		size := min(c.RunSize-r.offset, uint64(len(room)))
		lane.Download(room[:size], devices.Addr(src+r.offset), shadow.Mask{})
		r.pieces, room = append(r.pieces, piece{devices.Addr(dst + r.offset), room[:size]}), room[size:]
		if r.offset += size; r.offset == c.RunSize {
			r.run, r.offset = r.run+1, 0
		}
	}
}

func (c *Copy) emptyRelay(lane *queue.Lane) {
	for _, p := range c.relay.pieces {
		lane.Upload(p.dst, p.bytes, shadow.Mask{})
	}
}
