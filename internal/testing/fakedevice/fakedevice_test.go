package fakedevice

import (
	"testing"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/drivertest"
)

func TestContract(t *testing.T) {
	drivertest.Run(t, func() devices.Driver { return new(Driver) })
}
