package construct

import (
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// unwind ends a construct that has failed, at whichever step. It needs no record of that
// step: each use says what the construct holds of its entry. Afterwards nobody is left waiting
// for a turn or an entry of this construct, and the counts are as they were before it.
func (c *Construct) unwind() *queue.Future {
	if wait, _ := c.sync("copy"); wait != nil {
		return wait
	}
	c.abandonUpdates()
	if wait := c.settleNewEntries(); wait != nil {
		return wait
	}
	c.dropFindings()
	// The device has the only copy of an ExitData's results, so it keeps them.
	for i := 0; c.directive == mapping.ExitData && i < len(c.uses); i++ {
		if u := &c.uses[i]; u.held != 0 {
			u.entry.Restore(u.released)
			u.released = mapping.Release{}
		}
	}
	c.letGo()
	return nil
}

// settleNewEntries fails the entries that this construct has left incomplete. If it did not wait
// for its uploads, the mark after them tells a failed upload from a failed kernel, which leaves them whole.
func (c *Construct) settleNewEntries() *queue.Future {
	if p := &c.prefetch; p.filled != nil {
		if p.outcome == nil {
			p.outcome = queue.Follow(*p.filled)
		}
		done, err := p.outcome.Poll()
		if !done {
			return p.outcome
		}
		if p.clear(); err == nil {
			c.announce(mapping.Ready)
		} else {
			c.err = &Error{Action: actions[upload], Err: err}
		}
	}
	for i := range c.uses {
		if u := &c.uses[i]; u.isNew && u.entry.State().Stage() < mapping.Ready {
			u.entry.Fail(c.err)
		}
	}
	return nil
}
