package engine

import (
	"debug/elf"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	_ "github.com/ferry/ferry/devices/cuda" // for its platform
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

// A describedDriver passes for a device of some platform.
type describedDriver struct {
	devices.Driver
	info devices.Info
}

func (d describedDriver) Info() devices.Info { return d.info }

func elfHeader(t *testing.T, machine elf.Machine, flags uint32) []byte {
	header := elf.Header64{Machine: uint16(machine), Flags: flags}
	copy(header.Ident[:], elf.ELFMAG)
	encoded, err := binary.Append(nil, binary.LittleEndian, header)
	require.NoError(t, err)
	return encoded
}

func TestAKernelKnowsWhichDevicesCanRunIt(t *testing.T) {
	gpu := func(architecture string) devices.Driver {
		return describedDriver{new(fakedevice.Driver), devices.Info{Kind: "cuda", Architecture: architecture}}
	}
	rt := Open(&Options{Drivers: []devices.Driver{host.New(0), gpu("sm_80"), gpu("sm_90"), new(fakedevice.Driver)}})
	defer func() { assert.NoError(t, rt.Close()) }()
	for kernel, want := range map[*Kernel][]bool{
		Func("Go", func(*Team) error { return nil }):              {true, false, false, false},
		NewImage(elfHeader(t, elf.EM_X86_64, 0)).Kernel("x86-64"): {true, false, false, true},
		NewImage(elfHeader(t, elf.EM_CUDA, 90)).Kernel("sm_90"):   {false, false, true, true},
		NewImage(elfHeader(t, elf.EM_AMDGPU, 0)).Kernel("AMD"):    {false, false, false, true},
		NewImage([]byte(".version 8.0")).Kernel("PTX"):            {false, true, true, true},
	} {
		for i, d := range rt.Devices() {
			assert.Equal(t, want[i], kernel.runsOn(d), "%s on device %d", kernel.name, i)
			assert.Zero(t, testing.AllocsPerRun(100, func() { kernel.runsOn(d) }))
		}
	}
}
