package construct

import (
	"runtime/debug"

	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A step is where a construct is in the one protocol that all of them follow. A step with
// nothing to do passes on to the next: over present data a region is join, kernel and leave.
//
// Constructs wait for one another, but never in a cycle, because each step waits only for
// steps that come before it. A copy-back starts only once all of its construct's entries are
// Ready, and an entry's turn is never held while waiting for anything but the device.
//
// Every failure, be it an error or a panic, ends in stepUnwind.
type step uint8

const (
	stepEnded step = iota

	stepJoin      // find the entries of plain rows, and borrow those that are lent
	stepTake      // acquire or locate the others, if nothing is in the way
	stepNormalize // turn the rows into items

	// A Region and an EnterData:
	stepAcquire     // find or insert the entries, and copy into the new ones; waits for the copy-back of a draining one
	stepAwaitFill   // the new entries are Copied, or Ready if nothing else is to be written
	stepLink        // wait until the others' entries are Copied; plan the attachments, and the copies that always asks for
	stepPublish     // make those; the new entries are Ready
	stepAwaitOthers // wait until the others' entries are Ready

	// A Region, which holds nothing here but references:
	stepBeforeKernel
	stepLaunch
	stepCallersKernel // the construct rests until Run is called again
	stepDevicesKernel
	stepAfterKernel
	stepLeave // end the loans

	// An ExitData and an Update:
	stepLocate // pin the entries, once they are Ready

	stepRelease // take the references, and plan the copies back
	stepCopy    // make the planned copies, and let go of the entries
	stepUnwind  // after a failure: end what was begun, and give back what was taken
	stepRetire  // free what nobody refers to any more
)

// An Outcome says why Run has returned.
type Outcome uint8

// The outcomes.
const (
	Succeeded Outcome = iota
	Failed            // it has been unwound, and the error says why
	KernelDue         // the caller must run the kernel with Launch.Args, and then call Run again
)

// A Stream carries an operation to its end, or to the caller's kernel.
type Stream interface{ Run(queue.Op) error }

// Run carries the construct on from where it stands. It uses the stream only if there is work for the device.
func (c *Construct) Run(stream Stream) (Outcome, error) {
	switch c.step {
	case stepJoin:
		c.join()
	case stepCallersKernel:
		if c.step = stepAfterKernel; c.Around == nil && c.Site == nil {
			c.leave()
		}
	}
	if c.step != stepCallersKernel && c.step != stepEnded {
		if err := stream.Run(c); err != nil {
			return Failed, err
		}
	}
	if c.step == stepCallersKernel {
		return KernelDue, nil
	}
	return Succeeded, nil
}

// Advance implements queue.Op. The operation is over when the construct has ended or, with
// CallerRuns, when its kernel is due. Such a construct must go through Run, which tells the two apart.
func (c *Construct) Advance(lane *queue.Lane) (wait *queue.Future, err error) {
	panicking := true
	defer func() {
		if panicking { // asking recover each time would cost as much as a step
			value := recover()
			c.unwindPanic(value)
			// After runtime.Goexit nobody calls again.
			for wait, err = c.Advance(c.lane); value == nil && wait != nil; wait, err = c.Advance(c.lane) {
				_ = wait.Wait()
			}
		}
	}()
	c.lane = lane
	for wait == nil && c.step != stepCallersKernel && c.step != stepEnded {
		switch c.step {
		case stepJoin:
			c.join()
		case stepTake:
			c.take()
		case stepNormalize:
			c.normalize()
		case stepAcquire:
			wait = c.acquire()
		case stepAwaitFill:
			wait = c.awaitFill()
		case stepLink:
			wait = c.link()
		case stepPublish:
			wait = c.publish()
		case stepAwaitOthers:
			wait = c.awaitOthers()
		case stepBeforeKernel:
			wait = c.beforeKernel()
		case stepLaunch:
			wait = c.launch()
		case stepDevicesKernel:
			wait = c.awaitKernel()
		case stepAfterKernel:
			wait = c.afterKernel()
		case stepLeave:
			if c.leave(); c.step == stepEnded && c.endDirective != nil {
				c.goTo(stepRetire)
			}
		case stepLocate:
			wait = c.locate()
		case stepRelease:
			wait = c.release()
		case stepCopy:
			wait = c.copy()
		case stepUnwind:
			wait = c.unwind()
		case stepRetire:
			wait = c.retire()
		}
	}
	if panicking = false; c.step == stepEnded {
		return nil, c.err
	}
	return wait, nil
}

func (c *Construct) goTo(next step) { c.step, c.cursor = next, 0 }

// goOn is goTo for a construct that has not failed.
func (c *Construct) goOn(next step) {
	if c.err != nil {
		next = stepUnwind
	}
	c.goTo(next)
}

// unwindPanic takes what recover gave. A lane turns its driver's panics into errors, so
// this one came from an observer or from the Source, and neither is called again. nil stands for runtime.Goexit.
func (c *Construct) unwindPanic(value any) {
	c.fail(&queue.PanicError{Value: value, Stack: debug.Stack()})
	switch c.Site = nil; {
	case c.step == stepUnwind:
		c.goTo(stepEnded) // trying again would never end
	case c.Around != nil && stepLaunch <= c.step && c.step < stepAfterKernel:
		c.goTo(stepDevicesKernel)
	default:
		c.goTo(stepUnwind)
	}
}

func (c *Construct) normalize() {
	c.dropFindings()
	c.endLoans()
	if c.MakeList(); c.Site != nil && c.endDirective == nil {
		c.beginDirective()
	}
	if !c.enters() {
		c.goOn(stepLocate)
		return
	}
	if c.unified {
		c.list.SpreadClose(c.table)
	}
	if c.directive == mapping.Region {
		c.borrowItems()
	}
	if c.pass, c.lastPass = mapping.StoragePass, mapping.StoragePass; c.list.Types.Has(mapping.Present) {
		c.pass = mapping.PresentPass
	}
	if c.goOn(stepAcquire); c.created > 0 {
		c.goTo(stepAcquire) // even after a failure, it completes the entries that the take step has made
	}
}

// sync waits for the lane's work and keeps its failure.
func (c *Construct) sync(action string) (wait *queue.Future, failed bool) {
	wait, err := c.lane.Sync()
	if err != nil {
		c.fail(&Error{Action: action, Err: err})
	}
	if end := c.endTransfers; end != nil && wait == nil {
		c.endTransfers = nil
		end(err)
	}
	return wait, err != nil
}

// fail keeps the first failure.
func (c *Construct) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}
