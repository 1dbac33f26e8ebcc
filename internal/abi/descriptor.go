package abi

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/raw"
)

// A Descriptor is what one executable or shared library registers.
type Descriptor struct {
	Images   [][]byte
	Entries  []Entry
	Requires Requires
	// StatesRequires is true if Requires came from an entry. clang emits none for
	// a program without unified shared memory.
	StatesRequires bool
}

// Requires is the set of clauses on a program's requires directives.
type Requires uint64

// UnifiedSharedMemory is the one requirement that changes how data is mapped.
const UnifiedSharedMemory Requires = 0x8

// An Entry names a kernel or a variable of the images.
type Entry struct {
	Name     string
	Address  uintptr // of the host's counterpart
	Size     uint64  // 0 for a kernel
	Indirect bool    // the variable holds the device address of the host function at Address
}

const (
	flagIndirect = 0x8
	flagRequires = 0x10
	kindOpenMP   = 1

	maxImages = 1 << 12
)

type binaryDescriptor struct {
	imageCount                       int32
	images, entriesBegin, entriesEnd uintptr
}

type deviceImage struct{ begin, end, _, _ uintptr }

// entry19 and entry22 are the entry as clang 19 and clang 22 lay it out.
type (
	entry19 struct {
		address, name uintptr
		size          uint64
		flags, data   uint32
	}
	entry22 struct {
		reserved      uint64
		version, kind uint16
		flags         uint32
		address, name uintptr
		size, data    uint64
		_             uintptr
	}
)

const entry19Size, entry22Size = 32, 56

// ReadDescriptor decodes the descriptor at address.
func ReadDescriptor(address uintptr) (*Descriptor, error) {
	if address == 0 {
		return nil, errors.New("the image descriptor is null")
	}
	binary, d := raw.Pointer[binaryDescriptor](address), new(Descriptor)
	if binary.imageCount < 0 || binary.imageCount > maxImages {
		return nil, fmt.Errorf("the descriptor claims %d images; the limit is %d", binary.imageCount, maxImages)
	}
	for i, image := range raw.Slice[deviceImage](binary.images, int(binary.imageCount)) {
		if image.end < image.begin || image.begin == 0 && image.end != 0 {
			return nil, fmt.Errorf("image %d has the bounds [%#x, %#x)", i, image.begin, image.end)
		}
		d.Images = append(d.Images, raw.Bytes(image.begin, uint64(image.end-image.begin)))
	}
	return d, d.readEntries(binary.entriesBegin, binary.entriesEnd)
}

func (d *Descriptor) readEntries(begin, end uintptr) error {
	length := int(end - begin)
	switch {
	case length == 0:
	case length > 0 && length%entry22Size == 0 && raw.Pointer[entry22](begin).isFirst():
		for _, e := range raw.Slice[entry22](begin, length/entry22Size) {
			if e.kind == kindOpenMP {
				d.add(e)
			}
		}
	case length > 0 && length%entry19Size == 0:
		for _, e := range raw.Slice[entry19](begin, length/entry19Size) {
			d.add(entry22{flags: e.flags, address: e.address, name: e.name, size: e.size, data: uint64(e.data)})
		}
	default:
		return fmt.Errorf("an entry table of %d bytes is in neither clang 19's format nor clang 22's", length)
	}
	return nil
}

// isFirst tells the formats apart. A requires entry of clang 19 also starts with
// a zero word, but a pointer to its name follows, not a version and a kind.
func (e *entry22) isFirst() bool {
	return e.reserved == 0 && e.version == 1 && e.kind < 16 && e.flags < 1<<8
}

func (d *Descriptor) add(e entry22) {
	switch {
	case e.flags&flagRequires != 0 && e.address == 0:
		d.Requires, d.StatesRequires = d.Requires|Requires(e.data), true
	case e.address != 0:
		d.Entries = append(d.Entries, Entry{raw.String(e.name), e.address, e.size, e.flags&flagIndirect != 0})
	}
}
