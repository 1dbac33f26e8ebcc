package construct

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/mapping"
)

// Rows are a region's rows as a compiler passes them: one array of Count words for each column.
// They must say all that the Source's list would.
type Rows struct {
	Count                       int
	Bases, Begins, Sizes, Types *uint64
}

const noRows = -1

// maxJoinedRows bounds the search for an entry that an earlier row has joined.
const maxJoinedRows = 128

// joinedRefs is what Entry.Join takes.
const joinedRefs = mapping.Dynamic | mapping.Pin

// join takes the references of a region whose data is all present. That needs no list and no stream,
// and takes a third of the time (bench -w present,wide). At the first row that needs more, the later
// steps take over, and keep what has been joined so far.
func (c *Construct) join() {
	c.step = stepNormalize
	n := c.Rows.Count
	if uint(n) > maxJoinedRows || c.Site != nil {
		return
	}
	bases, begins, sizes, types := unsafe.Slice(c.Rows.Bases, n), unsafe.Slice(c.Rows.Begins, n), unsafe.Slice(c.Rows.Sizes, n), unsafe.Slice(c.Rows.Types, n)
	if cap(c.Launch.Args) < n {
		c.Launch.Args = make([]uint64, 0, n)
	}
	args, count := c.Launch.Args[:n], 0
	for row, word := range types {
		t, arg := mapping.Type(word), bases[row]
		switch mapping.WhenPresent(t) {
		case mapping.NeedsReference:
			begin := mapping.HostAddr(begins[row])
			if mapping.IsNull(mapping.HostAddr(arg), begin) {
				break
			}
			e := c.table.At(begin)
			if e == nil || sizes[row] > uint64(e.Range().End-begin) || !c.joinOnce(e) {
				return
			}
			arg = uint64(e.Translate(mapping.HostAddr(arg)))
		case mapping.NeedsValue:
		case mapping.NeedsNothing:
			continue
		case mapping.NeedsList:
			return
		}
		if t.Has(mapping.TargetParam) {
			args[count] = arg
			count++
		}
	}
	if c.Launch.Args, c.step = c.Launch.Args[:count], stepBeforeKernel; c.CallerRuns && c.Around == nil {
		c.step = stepCallersKernel
	}
}

func (c *Construct) joinOnce(e *mapping.Entry) bool {
	if slices.Contains(c.joined, e) {
		return true
	}
	joined := e.Join()
	if joined {
		c.joined = append(c.joined, e)
	}
	return joined
}

// leave gives back the references of a region that has no list. Ending a mapping may take
// a copy, so at a reference that is the last it makes the list after all.
func (c *Construct) leave() {
	n := len(c.joined)
	for n > 0 && c.joined[n-1].Leave() {
		n--
	}
	if c.joined, c.step = c.joined[:n], stepEnded; n > 0 {
		c.step = stepRelease
	}
}

// matchJoined makes the list of a region that has run without one, and ties its items to what is still joined.
func (c *Construct) matchJoined() {
	c.MakeList()
	c.adoptJoined()
	for i := range c.list.Items {
		if it := &c.list.Items[i]; it.Pass() != mapping.NoPass {
			c.places[i].use = int32(slices.IndexFunc(c.uses, func(u use) bool { return u.entry.Range().Contains(it.Range) }))
		}
	}
}

func (c *Construct) adoptJoined() {
	for _, e := range c.joined {
		c.addUse(e, joinedRefs, 0, false)
	}
	c.joined = c.joined[:0]
}
