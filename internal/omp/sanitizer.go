package omp

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
)

// exactBlocks is the observer that leaves no padding around a host device's data, where a sanitizer would miss an overrun.
type exactBlocks struct{ tool platform.Sanitizer }

func (x exactBlocks) Observe(e *event.Event) (ended func()) {
	if e.Kind != event.Allocate || !platform.TraitsOf(e.Site.Info).OnHost {
		return nil
	}
	e.IsExact = true
	return func() {
		if e.Err == nil && e.Padding > 0 {
			x.tool.Forbid(e.Device-devices.Addr(e.Padding), e.Padding)
		}
	}
}
