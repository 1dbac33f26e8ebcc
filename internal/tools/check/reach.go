package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/mapping"
)

// These bound the pointers that are remembered of one block, and the blocks and host pointers of one launch.
const maxPointers, maxReached, maxPointees = 1024, 4096, 256

const lowestAddress = 1 << 16

// A hostPointer is one that a kernel can get at, and must not follow.
type hostPointer struct {
	value   uint64
	storage Span
	holder  *block // or only a name, for an argument
	offset  uint64
}

// findPointers notes the words in part of a block that may be pointers.
func (c *Checker) findPointers(b *block, part Span) {
	if c.sight() < SeesHost || b.holdsGoPointers() {
		return
	}
	b.pointers = slices.DeleteFunc(b.pointers, func(offset uint64) bool { return part.has(b.data.Begin + offset) })
	_, lowest, _ := c.blocks.Min()
	_, highest, _ := c.blocks.Max()
	found := c.scratch[:]
	for {
		offsets := c.Watcher.FindPointers(part, Span{lowest.extent.Begin, highest.extent.End}, found)
		for _, offset := range offsets {
			b.pointers = append(b.pointers, part.Begin-b.data.Begin+offset)
		}
		if len(offsets) < len(found) {
			break
		} else if part.Begin += offsets[len(offsets)-1] + 8; !c.Thorough {
			c.skip(skippedPointers)
			break
		}
	}
	if !c.Thorough {
		b.pointers = b.pointers[:min(len(b.pointers), maxPointers)]
	}
}

func (c *Checker) reachBlock(r *run, b *block) {
	if b != nil && b.visit != r.number && b.freedAt == nil {
		b.visit, r.blocks = r.number, append(r.blocks, b)
	}
}

// reach lists the blocks and the host pointers that a kernel can get at.
func (c *Checker) reach(e *event.Event, r *run, sight Sight) {
	args := e.Launch.Args
	for i := range e.Site.Items {
		it := &e.Site.Items[i]
		c.reachBlock(r, c.blockOf(it.Entry))
		if it.Type.Has(mapping.TargetParam) && len(args) > 0 {
			if it.Entry == nil {
				c.reachArgument(e.Site, it, &args[0], r, sight)
			}
			args = args[1:]
		}
	}
	for _, b := range c.declared[e.Site.Device] {
		c.reachBlock(r, b)
	}
	for i := 0; i < len(r.blocks); i++ {
		if len(r.blocks) > maxReached && !c.Thorough {
			c.skip(skippedPointers)
			break
		}
		c.reachFrom(r.blocks[i], r, e.Site)
	}
	if c.Thorough { // a kernel may have stored a pointer to any
		c.blocks.Scan(func(_ uint64, b *block) bool {
			if b.device == e.Site.Device && b.mappedBy != (place{}) && !b.isPrivate {
				c.reachBlock(r, b)
			}
			return true
		})
	}
}

// reachArgument deals with an argument that is not mapped.
func (c *Checker) reachArgument(site *event.Site, it *event.Item, arg *uint64, r *run, sight Sight) {
	_, isKernels := c.fromDevices[*arg]
	switch b, named := c.blockAt(*arg), (&block{name: it.Name}); {
	case b != nil && b.freedAt == nil && b.device != site.Device:
		c.find(lead{kind: findings.WrongDevice, at: r.at, of: b}, "the block is on device %d, and %s gives it to a kernel on device %d", b.device, it.Name, site.Device)
	case b != nil:
		b.name = cmp.Or(b.name, it.Name) // a block of omp_target_alloc has none
		c.reachBlock(r, b)
	case *arg == 0 || site.Unified || c.isAccessible(*arg) || sight >= SeesHost && c.reachHost(r, hostPointer{value: *arg, holder: named}):
	case isKernels || it.Type.Has(mapping.Literal|mapping.Private):
	case sight >= SeesDevices && c.traps.set(r, it.Name, arg):
	default:
		c.find(lead{kind: findings.Unmapped, isNote: true, at: r.at, of: named}, "the kernel gets a pointer to memory that is not mapped")
	}
}

func (c *Checker) isAccessible(address uint64) (is bool) {
	c.accessible.Descend(address, func(_, end uint64) bool {
		is = address < end
		return false
	})
	return is
}

// reachHost reports whether a pointer is known to be the host's.
func (c *Checker) reachHost(r *run, p hostPointer) bool {
	const longestStatic = 64 << 20
	owner, storage := c.Watcher.StorageAt(p.value, false)
	if p.storage = storage; owner >= Static {
		p.storage.End = min(storage.End, storage.Begin+longestStatic)
	}
	if owner != Unknown {
		r.hostPointers = append(r.hostPointers, p)
	}
	return owner != Unknown
}

func (c *Checker) reachFrom(b *block, r *run, site *event.Site) {
	if !b.isReadable() || b.followers > 0 {
		return
	}
	if b.data.size() <= pageSize { // a kernel may have stored pointers in a struct
		c.findPointers(b, b.data)
	}
	seesHost := !site.Unified && platform.TraitsOf(site.Info).OnHost && c.sight() >= SeesHost
	for _, offset := range slices.AppendSeq(slices.Clip(b.pointers), maps.Keys(b.attached)) {
		value := *raw.Pointer[uint64](b.data.Begin + offset)
		if target := c.blockAt(value); target != nil && target.device == b.device {
			c.reachBlock(r, target)
		} else if target == nil && seesHost && !c.isAccessible(value) {
			c.reachHost(r, hostPointer{value: value, holder: b, offset: offset})
		}
	}
}

// pointerTo returns the host pointer by which a kernel has most likely come to an address.
func (r *run) pointerTo(address uint64) (best hostPointer) {
	for _, p := range r.hostPointers {
		if p.storage.has(address) && (best.holder == nil || address-p.value < address-best.value) {
			best = p
		}
	}
	return best
}
