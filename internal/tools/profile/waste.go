package profile

import (
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// A judge finds the work that could be left out. It blames each piece of work once at most, and never
// two of which one must stay, so the savings add up. The Profiler's lock guards it.
type judge struct {
	isExact     bool
	bytesJudged uint64
	devices     []*deviceUse
	ranges      map[rangeKey]*history
	forgettings int
	blame       func(waste string, _ cost)
}

// A cost is a piece of work that has ended.
type cost struct {
	place *place
	track *track
	name  string
	size  uint64
	interval
	isSampled bool // only a sample of its bytes speaks against it
}

// A deviceUse tells whether anything may have read a device's memory between two moments, and how much of it is taken.
type deviceUse struct {
	running     int
	ended       uint64
	bytes, peak uint64
}

func (u *deviceUse) isIdleSince(ended uint64) bool { return u.running == 0 && u.ended == ended }

// A rangeKey is host memory as one device knows it. For a block that no map made, it holds the size and the place.
type rangeKey struct {
	device int
	host   mapping.Range
	place  *place
}

// A history is what last happened to a range.
type history struct {
	device       *deviceUse
	wasAllocated bool
	freeing      duration // of its last block

	transfers  int
	moved      event.Kind  // Upload, Download, or 0
	shared     fingerprint // of the bytes that both sides had then
	usesEnded  uint64      // on the device, by then
	needsWhole bool        // a sample has missed a change
	upload     cost        // the last one, or without a place once it has been judged
}

// maxRanges bounds the histories. When it is reached they start afresh, and some waste goes unseen.
const maxRanges = 1 << 17

// Reading every byte makes a host device's transfers half as slow again. So after a run's first bytes, and a range's
// first transfers, only a pair in each period is read whole. The period is a prime, to keep out of step with the program's loops.
const (
	wholeBytes             = 64 << 20
	wholeTransfers, period = 4, 31
)

func (j *judge) use(device int) *deviceUse {
	for len(j.devices) <= device {
		j.devices = append(j.devices, new(deviceUse))
	}
	return j.devices[device]
}

func (j *judge) historyOf(e *event.Event, at *place) *history {
	key := rangeKey{device: e.Site.Device, host: e.Host}
	if e.Host.Size() == 0 {
		key.host.End, key.place = mapping.HostAddr(e.Size), at
	}
	h := j.ranges[key]
	if h == nil {
		if len(j.ranges) == maxRanges {
			clear(j.ranges)
			j.forgettings++
		}
		h = &history{device: j.use(key.device)}
		j.ranges[key] = h
	}
	return h
}

// depthFor says how much to read of a range's next transfer.
func (j *judge) depthFor(h *history, size uint64) depth {
	h.transfers++
	j.bytesJudged += size
	if j.isExact || size <= stretchSize || j.bytesJudged <= wholeBytes || h.needsWhole || h.transfers <= wholeTransfers || h.transfers%period < 2 {
		return whole
	}
	return sampled
}

func (h *history) compare(now fingerprint) likeness {
	l := h.shared.compare(now)
	h.needsWhole = h.needsWhole || l == differentBeyondSample
	return l
}

// sawDevice takes the fingerprint of the device's bytes before they are overwritten or freed.
func (h *history) sawDevice(now fingerprint) {
	if h.compare(now) < sameSample {
		h.moved = 0
	}
}

// allocated is for a block that the program could have kept.
func (j *judge) allocated(h *history, c cost) {
	if h.wasAllocated {
		c.to = c.to.plus(h.freeing)
		j.blame(reallocate, c)
	}
	h.wasAllocated, h.freeing = true, duration{}
}

func (j *judge) freed(h *history, c cost) {
	h.freeing = c.length()
	j.dropUpload(h)
}

// dropUpload is for a range whose bytes on the device are gone.
func (j *judge) dropUpload(h *history) {
	if h.upload.place != nil && h.device.isIdleSince(h.usesEnded) {
		j.blame(unused, h.upload)
		h.moved = 0 // without that upload, the next is no duplicate
	}
	h.upload.place = nil
}

func (j *judge) transferred(h *history, kind event.Kind, c cost, now fingerprint) {
	waste, l := "", h.compare(now)
	switch {
	case l < sameSample || h.moved == 0:
	case h.moved != kind:
		waste = roundTrip
	case kind == event.Upload:
		waste = duplicate
	}
	if c.isSampled = waste != "" && l == sameSample; waste != "" {
		j.blame(waste, c)
	}
	switch {
	case kind == event.Download:
		h.upload.place, h.usesEnded = nil, h.device.ended
	case waste == "":
		j.dropUpload(h)
		h.upload, h.usesEnded = c, h.device.ended
	}
	h.moved, h.shared = kind, now
}
