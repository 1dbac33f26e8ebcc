package construct

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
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
	rows := &c.Rows
	if uint(rows.Count) > maxJoinedRows || c.Site != nil {
		return
	}
	for row := range rows.Count {
		t, arg := mapping.Type(word(rows.Types, row)), word(rows.Bases, row)
		switch mapping.WhenPresent(t) {
		case mapping.NeedsNothing:
			continue
		case mapping.NeedsList:
			return
		case mapping.NeedsReference:
			begin := mapping.HostAddr(word(rows.Begins, row))
			if mapping.IsNull(mapping.HostAddr(arg), begin) {
				break
			}
			e := c.table.At(begin)
			switch {
			case e == nil:
				c.missedByJoin = begin
				return
			case word(rows.Sizes, row) > uint64(e.Range().End-begin):
				return
			case c.joined.has(e):
			case e.Join():
				c.joined.add(e)
			default:
				return
			}
			arg = uint64(e.Translate(mapping.HostAddr(arg)))
		}
		if t.Has(mapping.TargetParam) {
			*raw.Extend(&c.Launch.Args) = arg
		}
	}
	c.goToKernel()
}

// word reads a column. Making slices of the four would cost as much as joining a row.
func word(column *uint64, row int) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(column), 8*row))
}

// joined holds the entries that the join step has taken, until they are left or become uses.
type joined struct {
	count   uint
	entries [maxJoinedRows]*mapping.Entry
}

func (j *joined) has(e *mapping.Entry) bool {
	for i := range j.count {
		if j.entries[i%maxJoinedRows] == e {
			return true
		}
	}
	return false
}

func (j *joined) add(e *mapping.Entry) {
	j.entries[j.count%maxJoinedRows] = e
	j.count++
}

func (j *joined) last() *mapping.Entry { return j.entries[(j.count-1)%maxJoinedRows] }

// dropLast also lets go of the Go memory that the entry keeps alive.
func (j *joined) dropLast() {
	j.count--
	j.entries[j.count%maxJoinedRows] = nil
}

// leave gives back the references of a region that has no list. Ending a mapping may take
// a copy, so at a reference that is the last it makes the list after all.
func (c *Construct) leave() {
	for c.step = stepEnded; c.joined.count > 0; c.joined.dropLast() {
		if !c.joined.last().Leave() {
			c.step = stepRelease
			return
		}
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
	for ; c.joined.count > 0; c.joined.dropLast() {
		c.addUse(c.joined.last(), joinedRefs, 0, false)
	}
}
