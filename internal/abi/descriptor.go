package abi

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/raw"
)

// A Descriptor is what one executable or shared library registers.
type Descriptor struct {
	Images  []Image
	Entries []Entry
	// HasShortEntries says that the table has the layout of clang 19 and before.
	HasShortEntries bool
	// Requires has the clauses of each file that states any. clang states none without unified shared memory.
	Requires []Requires
	// Release is the oldest that wraps its images in this way, or nil if they have no wrapper.
	Release *clang.Release
}

// Requires is the set of clauses on a program's requires directives.
type Requires uint64

// The clauses that every file must agree on. Only the second changes what ferry does.
const (
	ReverseOffload      Requires = 0x2
	UnifiedSharedMemory Requires = 0x8
)

const maxImages = 1 << 12

type binaryDescriptor struct {
	imageCount                       int32
	images, entriesBegin, entriesEnd uintptr
}

type deviceImage struct{ begin, end, _, _ uintptr }

// ReadDescriptor decodes the descriptor at address. readableFrom says where the
// readable memory around an address begins, or returns that address if it cannot tell.
func ReadDescriptor(address uintptr, readableFrom func(uintptr) uintptr) (*Descriptor, error) {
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
		contents, floor := Image{Bytes: raw.Bytes(image.begin, uint64(image.end-image.begin))}, readableFrom(image.begin)
		var err error
		if d.Release, err = releaseOf(raw.Bytes(floor, uint64(image.begin-floor)), &contents); err != nil {
			return nil, err
		}
		d.Images = append(d.Images, contents)
	}
	return d, d.readEntries(binary.entriesBegin, binary.entriesEnd)
}
