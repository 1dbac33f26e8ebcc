package construct

import (
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// RunsKernel tells a device which of its streams the construct may take.
func (c *Construct) RunsKernel() bool { return c.directive == mapping.Region }

func (c *Construct) setArguments() {
	args := c.Launch.Args[:0] // the join step may have begun them
	for i := range c.list.Items {
		if c.list.Items[i].Type.Has(mapping.TargetParam) {
			args = append(args, c.DeviceBase(i))
		}
	}
	c.Launch.Args = args
}

// goToKernel passes over the steps before the kernel that have nothing to do.
func (c *Construct) goToKernel() {
	switch {
	case c.Around != nil || c.Site != nil:
		c.step = stepBeforeKernel
	case c.CallerRuns:
		c.step = stepCallersKernel
	default:
		c.step = stepLaunch
	}
}

func (c *Construct) beforeKernel() (wait *queue.Future) {
	if c.Around != nil {
		wait = c.advanceAround(c.Around.Before)
	}
	if wait == nil {
		c.goOn(stepLaunch)
	}
	return wait
}

func (c *Construct) advanceAround(op queue.Op) *queue.Future {
	wait, err := op.Advance(c.lane)
	if err != nil {
		c.fail(&Error{Action: "run kernel", Name: c.Kernel.Name(), Err: err})
	}
	return wait
}

func (c *Construct) launch() *queue.Future {
	if c.Site != nil {
		c.beginKernel()
	}
	if c.CallerRuns {
		c.goTo(stepCallersKernel)
		return nil
	}
	if c.lane.Launch(c.Kernel, &c.Launch); c.prefetch.filled != nil {
		c.prefetchResults()
	}
	c.goTo(stepDevicesKernel)
	return c.awaitKernel()
}

func (c *Construct) awaitKernel() *queue.Future {
	wait, err := c.lane.Sync()
	switch {
	case wait != nil:
	case err != nil:
		c.goTo(stepAfterKernel)
		c.fail(&Error{Action: "run kernel", Name: c.Kernel.Name(), Err: err})
	case c.Around != nil || c.Site != nil || c.err != nil:
		c.goTo(stepAfterKernel)
	default:
		c.leave()
	}
	return wait
}

func (c *Construct) afterKernel() *queue.Future {
	if c.Around != nil {
		if wait := c.advanceAround(c.Around.After); wait != nil {
			return wait
		}
	}
	c.endEvent(&c.endKernel)
	c.goOn(stepLeave)
	return nil
}
