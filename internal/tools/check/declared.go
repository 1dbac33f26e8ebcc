package check

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// load makes blocks of an image's declare target variables. Every kernel of the device can reach those.
func (c *Checker) load(e *event.Event) (after func()) {
	if c.sight() < SeesHost || !platform.TraitsOf(e.Site.Info).OnHost {
		return nil
	}
	c.Watcher.BeginDeviceCode(false, false)
	return func() {
		c.Watcher.EndDeviceCode()
		c.declareAll(e.Site)
	}
}

func (c *Checker) declareAll(site *event.Site) {
	for entry := range site.Table.All() {
		if entry.Storage() != mapping.Declared || c.blockOf(entry) != nil {
			continue
		}
		if owner, _ := c.Watcher.StorageAt(uint64(entry.Range().Begin), false); owner == Static { // and so no function or constant
			c.declare(entry, site.Device)
		}
	}
}

func (c *Checker) declare(entry *mapping.Entry, device int) {
	data := spanAt(entry.Translate(entry.Range().Begin), entry.Range().Size())
	b := &block{extent: data, usable: data, data: data, name: entry.Origin().String(), device: device, entry: entry, isDeclared: true}
	b.mappedBy.What = "declare target"
	c.insert(b)
	c.declared[device] = append(c.declared[device], b)
	if strings.HasSuffix(b.name, "_decl_tgt_ref_ptr") { // the pointer to a link variable
		return
	}
	b.host = hostSpan(entry.Range())
	c.meetHost(b)
	// Nothing is copied in, so what the host has changed by now is stale.
	b.mirror.sync(0, data.bytes(), data.bytes())
}

// unload forgets the variables of an image.
func (c *Checker) unload(e *event.Event) (after func()) {
	if len(c.declared[e.Site.Device]) == 0 {
		return nil
	}
	return func() {
		c.declared[e.Site.Device] = slices.DeleteFunc(c.declared[e.Site.Device], func(b *block) bool {
			isGone := b.entry.State().Stage() == mapping.Gone
			if isGone {
				c.endWatch(b)
				c.forget(b)
				b.freedAt = new(placeOf(e.Site))
			}
			return isGone
		})
	}
}
