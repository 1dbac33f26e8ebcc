package abi

import (
	"bytes"
	"encoding/binary"

	"github.com/ferry/ferry/internal/abi/clang"
)

// The linker leaves each image inside a wrapper, whose header has a version. That is
// all that tells clang 23's directives from earlier ones, as only launches carry a version.
type (
	wrapperHeader struct {
		_, Version     uint32
		_, EntryOffset uint64
	}
	wrapperEntry struct {
		_                      [3]uint64
		ImageOffset, ImageSize uint64
	}
)

var wrapperMagic = []byte{0x10, 0xff, 0x10, 0xad}

// maxWrapper bounds the search for the header. A few short strings lie between it and the image.
const maxWrapper = 64 << 10

// releaseOf reads the wrapper at the end of the bytes before an image. It returns nil if there is none.
func releaseOf(before, image []byte) (*clang.Release, error) {
	if bytes.HasPrefix(image, wrapperMagic) {
		return nil, clang.Unknown("an image is registered with its wrapper, as by clang 15 to 17")
	}
	before = before[max(len(before)-maxWrapper, 0):]
	for at := bytes.LastIndex(before, wrapperMagic); at >= 0; at = bytes.LastIndex(before[:at], wrapperMagic) {
		version, wraps := readWrapper(before[at:], len(image))
		if !wraps {
			continue
		}
		for i := range clang.Releases {
			if clang.Releases[i].Wrapper == version {
				return &clang.Releases[i], nil
			}
		}
		return nil, clang.Unknown("an image has a wrapper of version %d", version)
	}
	return nil, nil
}

// readWrapper reports whether the bytes describe an image of the given size that follows them.
func readWrapper(wrapper []byte, imageSize int) (version uint32, wraps bool) {
	var header wrapperHeader
	var entry wrapperEntry
	if _, err := binary.Decode(wrapper, binary.LittleEndian, &header); err != nil || header.EntryOffset > uint64(len(wrapper)) {
		return 0, false
	}
	_, err := binary.Decode(wrapper[header.EntryOffset:], binary.LittleEndian, &entry)
	return header.Version, err == nil && entry.ImageOffset == uint64(len(wrapper)) && entry.ImageSize == uint64(imageSize)
}
