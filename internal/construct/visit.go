package construct

import (
	"slices"

	"github.com/ferry/ferry/mapping"
)

// A Visit is the short way through a region whose data is all present: it takes a
// reference to each entry, and gives them back after the kernel. That needs no list
// of items and no stream, and takes a third of the time (bench -w present,wide).
//
// At the first thing that is not so simple, the Visit hands its references to a
// Construct with the same items: by Adopt before the kernel, and by Resume after it.
type Visit struct{ entries []*mapping.Entry }

// maxVisitRows bounds the search for an entry that an earlier row has joined.
const maxVisitRows = 128

// On storage that is present, these bits ask for nothing but the references.
const plain = mapping.To | mapping.From | mapping.TargetParam | mapping.Implicit | mapping.Present

// Begin takes the references and fills in the kernel's arguments, or reports that it cannot.
func (v *Visit) Begin(table *mapping.Table, bases, begins []uintptr, sizes, types, args []uint64) (count int, ok bool) {
	if len(types) > maxVisitRows {
		return 0, false
	}
	bases, begins, sizes = bases[:len(types)], begins[:len(types)], sizes[:len(types)]
	for row, word := range types {
		t, arg := mapping.Type(word)&CompilerBits, uint64(bases[row])
		switch t &^ plain {
		case 0:
			r := mapping.Range{Begin: mapping.HostAddr(begins[row]), End: mapping.HostAddr(begins[row] + uintptr(sizes[row]))}
			if r.End == 0 && r.Begin == 0 && !t.Has(mapping.Present) {
				break // a null pointer
			}
			e := table.At(r.Begin)
			if e == nil || sizes[row] > uint64(e.Range().End-r.Begin) || !v.join(e) {
				return 0, false
			}
			arg = uint64(e.Translate(mapping.HostAddr(arg)))
		case mapping.Literal:
		case mapping.Attach: // only a construct that makes an entry attaches
			continue
		default:
			return 0, false
		}
		if t.Has(mapping.TargetParam) {
			args[count] = arg
			count++
		}
	}
	return count, true
}

func (v *Visit) join(e *mapping.Entry) bool {
	if slices.Contains(v.entries, e) {
		return true
	}
	joined := e.Join()
	if joined {
		v.entries = append(v.entries, e)
	}
	return joined
}

// End gives the references back, and reports false if it has come to one that is the last.
func (v *Visit) End() bool {
	for n := len(v.entries); n > 0; n-- {
		if !v.entries[n-1].Leave() {
			v.entries = v.entries[:n]
			return false
		}
	}
	v.entries = v.entries[:0]
	return true
}

// Adopt takes over the references of a Visit that could not begin. c has just been Reset.
func (c *Construct) Adopt(v *Visit) {
	for _, e := range v.entries {
		c.addUse(e, mapping.Dynamic|mapping.Pin, 0, false)
	}
	v.entries = v.entries[:0]
}

// Resume makes c end the region of the Visit that it has adopted. c has its items.
func (c *Construct) Resume() {
	for i := range c.items {
		if it := &c.items[i]; !it.typ.Has(unmapped) {
			it.use = int32(slices.IndexFunc(c.uses, func(u use) bool { return u.entry.Range().Contains(it.span) }))
		}
	}
	c.goTo(stepRelease)
}
