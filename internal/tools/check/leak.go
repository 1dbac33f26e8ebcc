package check

import (
	"cmp"
	"slices"

	"github.com/ferry/ferry/internal/tools/findings"
)

// A count is the references that one directive has added to a mapping, less those that it has taken.
type count struct {
	at  place
	net int
}

// maxCounts bounds the directives that are told apart for one mapping.
const maxCounts = 64

// count pairs the two ends of a target data region, which have one location, at once.
func (b *block) count(at place, adds bool) {
	i := slices.IndexFunc(b.counts, func(c count) bool { return c.at == at })
	if !adds && at.Location.Known() {
		for j, c := range b.counts {
			if c.net > 0 && c.at.Location == at.Location {
				i = j
			}
		}
	}
	if i < 0 && len(b.counts) == maxCounts {
		return
	} else if i < 0 {
		i, b.counts = len(b.counts), append(b.counts, count{at: at})
	}
	if b.counts[i].net--; adds {
		b.counts[i].net += 2
	}
	if b.counts[i].net == 0 {
		b.counts = slices.Delete(b.counts, i, i+1)
	}
}

// distance counts the calls between two directives, through the function that has called both.
func (c *Checker) distance(x, y place) int {
	a, b := c.lines.Frames(x.stack), c.lines.Frames(y.stack)
	for len(a) > 0 && len(b) > 0 {
		outerA, outerB := a[len(a)-1], b[len(b)-1]
		if outerA.Function != outerB.Function {
			break
		}
		if a, b = a[:len(a)-1], b[:len(b)-1]; outerA != outerB {
			break
		}
	}
	return len(a) + len(b)
}

// unpaired returns the directives whose references are left. Each exit is taken for the partner of the
// nearest enter, as programs keep a pair in one function or class.
func (c *Checker) unpaired(b *block) (left []count) {
	counts := slices.Clone(b.counts)
	for _, exit := range b.counts {
		for owed := -exit.net; owed > 0; {
			var nearest *count
			for i := range counts {
				if counts[i].net > 0 && (nearest == nil || c.distance(counts[i].at, exit.at) < c.distance(nearest.at, exit.at)) {
					nearest = &counts[i]
				}
			}
			if nearest == nil {
				break
			}
			paired := min(owed, nearest.net)
			owed, nearest.net = owed-paired, nearest.net-paired
		}
	}
	for _, enter := range counts {
		if enter.net > 0 {
			left = append(left, enter)
		}
	}
	if left == nil {
		return []count{{b.mappedBy, 1}}
	}
	return left
}

// A leak is what one directive has left of one variable, which may be several blocks: a descriptor and its data, or those of a loop.
type leak struct {
	at, mappedBy place
	variable     string
}

func (c *Checker) findLeaks(device int) {
	leaked := slices.DeleteFunc(c.blocks.Values(), func(b *block) bool {
		return b.device != device || b.freedAt != nil || len(b.history) == 0 || b.isPrivate || b.isDeclared
	})
	slices.SortFunc(leaked, func(a, b *block) int { return cmp.Compare(a.id, b.id) })
	bytes, roots, unpaired := map[leak]uint64{}, map[leak]*findings.Finding{}, map[*block][]count{}
	for _, b := range leaked {
		unpaired[b] = c.unpaired(b)
		for _, enter := range unpaired[b] {
			bytes[leak{enter.at, b.mappedBy, b.name}] += b.data.size()
		}
	}
	for _, b := range leaked {
		var root *findings.Finding
		for _, enter := range unpaired[b] {
			l := leak{enter.at, b.mappedBy, b.name}
			if roots[l] == nil {
				d := lead{kind: findings.Leak, at: l.at, of: b, group: place{Place: l.at.Place}}
				roots[l] = c.find(d, "this %s has no partner, so %d bytes are still on device %d when the program ends", l.at.What, bytes[l], device)
			}
			if root = roots[l]; enter.net > 1 { // it has found its own mapping present, and so copied nothing
				c.adopt(root, c.causes[b.mistake(findings.Stale)])
			}
		}
		if b.freedOnHost != nil {
			b.freedOnHost.cause = root
			c.confirmFreed(b, nil)
		}
		if offset := c.firstResult(b); b.askedBack && offset >= 0 {
			c.find(lead{kind: findings.LostWrite, at: *b.swallowed, of: b, cause: root}, "what the device wrote, from byte %d, never reaches the host, though this asked for it", offset)
		}
	}
}
