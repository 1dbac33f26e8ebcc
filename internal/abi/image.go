package abi

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"strings"

	"github.com/ferry/ferry/internal/abi/clang"
)

// An Image is the device code of one file for one kind of device.
type Image struct {
	Bytes                []byte
	Triple, Architecture string // as its wrapper gives them, which may be not at all
	// These are set by Unwrap: the image within its wrapper, and how the compiler that wrapped it calls kernels.
	Wrapped []byte
	Launch  *clang.Launch
}

// MachineOf returns the processor that an image is for, or EM_NONE if it is not ELF.
func MachineOf(image []byte) elf.Machine {
	const machineOffset = 18
	if len(image) < machineOffset+2 || !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		return elf.EM_NONE
	}
	return elf.Machine(binary.LittleEndian.Uint16(image[machineOffset:]))
}

// IsBitcode reports whether the image has yet to be compiled.
func (image Image) IsBitcode() bool { return bytes.HasPrefix(image.Bytes, []byte("BC\xc0\xde")) }

// Family returns the start of the image's triple, such as "nvptx64".
func (image Image) Family() string {
	family, _, _ := strings.Cut(image.Triple, "-")
	byMachine := map[elf.Machine]string{elf.EM_X86_64: "x86_64", elf.EM_CUDA: "nvptx64", elf.EM_AMDGPU: "amdgcn"}
	return cmp.Or(family, byMachine[MachineOf(image.Bytes)], "unknown")
}

// String returns what people call the image, such as "gfx90a" or "sm_90 bitcode".
func (image Image) String() string {
	name := cmp.Or(image.Architecture, image.Family())
	if image.IsBitcode() {
		return name + " bitcode"
	}
	return name
}
