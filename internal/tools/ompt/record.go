package ompt

import (
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
)

// A record is an ompt_record_ompt_t. Its body is one of the three below, of which the first is the largest.
type record struct {
	kind                 uint32
	time, thread, region uint64
	body                 operationBody
}

// RecordSize is the distance between the records of a buffer.
const RecordSize = unsafe.Sizeof(record{})

type operationBody struct {
	operation         uint64
	kind              uint32
	source            uint64
	sourceDevice      uint32
	destination       uint64
	destinationDevice uint32
	size, ended, code uint64
}

type targetBody struct {
	kind, endpoint, device uint32
	task, region, code     uint64
}

type kernelBody struct {
	operation                    uint64
	requestedTeams, grantedTeams uint32
	ended                        uint64
}

// add appends a record to the region's if the device is tracing that topic, and has been since time.
func add[Body any](t *Tool, site *event.Site, r *region, about topic, time uint64, body Body) {
	if kind := r.trace.kindOf(about); kind != 0 && time != 0 {
		r.records = append(r.records, record{kind: kind, time: time, thread: uint64(site.Thread) + 1, region: t.idOf(r)})
		*(*Body)(unsafe.Pointer(&r.records[len(r.records)-1].body)) = body
	}
}

// idOf returns the number by which the tool's callbacks know a region.
func (t *Tool) idOf(r *region) uint64 {
	if t.callbacks[target].emi != 0 {
		return r.data
	}
	return r.id
}

func (t *Tool) recordTarget(site *event.Site, r *region, endpoint uint32) {
	body := targetBody{uint32(targetKind(site, r)), endpoint, uint32(site.Device), 0, t.idOf(r), uint64(site.Caller)}
	if r.Encountering != 0 {
		body.task = *raw.Pointer[uint64](r.Encountering)
	}
	add(t, site, r, target, r.trace.now(), body)
}

// A driver does not tell how many teams it has made, so those that were asked for stand in.
func (t *Tool) recordKernel(e *event.Event, r *region, began uint64) {
	add(t, e.Site, r, submit, began, kernelBody{r.operation, e.Launch.Teams[0], e.Launch.Teams[0], now()})
}

func (t *Tool) recordOperation(e *event.Event, r *region, began uint64) {
	o := operandsOf(e)
	add(t, e.Site, r, dataOp, began, operationBody{
		r.operation, uint32(o.kind), o.source, uint32(o.sourceDevice), o.destination, uint32(o.destinationDevice), o.size, now(), uint64(e.Site.Caller),
	})
}
