package construct

import (
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// locate pins the entries of an ExitData or an Update, and waits until all are Ready.
func (c *Construct) locate() *queue.Future {
	for ; c.cursor < len(c.list.Items); c.cursor++ {
		if c.list.Items[c.cursor].Pass() != mapping.NoPass {
			if wait := c.locateItem(c.cursor); wait != nil {
				return wait
			}
		}
	}
	if c.Site != nil {
		c.noteItems(event.Mapped)
	}
	switch {
	case c.err != nil:
		c.goTo(stepUnwind)
	case c.directive == mapping.Update:
		for i := range c.places {
			if use := c.places[i].use; use != none {
				c.planMotion(&c.list.Items[i], use)
			}
		}
		c.goTo(stepCopy)
	default:
		c.chooseDrops()
		c.goTo(stepRelease)
	}
	return nil
}

func (c *Construct) locateItem(item int) *queue.Future {
	for it := &c.list.Items[item]; ; {
		found := c.find(it.Range)
		if found != nil {
			if stage := found.State().Stage(); stage == mapping.Gone {
				continue
			} else if stage != mapping.Ready {
				return found.Changed(stage)
			}
		}
		switch verdict := mapping.OnExit(it.Type, it.Range, found); verdict {
		case mapping.Use:
			if !c.refer(item, found, 0) {
				continue
			}
		case mapping.Missing:
			c.reject(it, verdict, found)
		}
		return nil
	}
}

func (c *Construct) planMotion(it *mapping.Item, use int32) {
	if mapping.CopiesIn(it.Type, true) {
		c.planCopy(it, use, upload)
	}
	if mapping.CopiesOut(it.Type, true) {
		c.planCopy(it, use, download)
	}
}

func (c *Construct) chooseDrops() {
	var previous *mapping.Entry
	for i := range c.places {
		e := c.entryOf(i)
		if e != nil {
			c.uses[c.places[i].use].drop |= c.list.Drops(i, e, previous)
		}
		previous = e
	}
}
