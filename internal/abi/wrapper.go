package abi

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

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
		_, StringsOffset, Strings uint64
		ImageOffset, ImageSize    uint64
	}
)

var wrapperMagic = []byte{0x10, 0xff, 0x10, 0xad}

// maxWrapper bounds the search for the header. A few short strings lie between it and the image.
const maxWrapper = 64 << 10

// releaseOf reads the wrapper at the end of the bytes before an image, and completes the image from it. It returns nil if there is none.
func releaseOf(before []byte, image *Image) (*clang.Release, error) {
	if bytes.HasPrefix(image.Bytes, wrapperMagic) {
		return nil, clang.Unknown("an image is registered with its wrapper, as by clang 15 to 17")
	}
	before = before[max(len(before)-maxWrapper, 0):]
	for at := bytes.LastIndex(before, wrapperMagic); at >= 0; at = bytes.LastIndex(before[:at], wrapperMagic) {
		header, entry := readWrapper(before[at:])
		if entry.ImageOffset != uint64(len(before)-at) || entry.ImageSize != uint64(len(image.Bytes)) {
			continue
		}
		for i := range clang.Releases {
			if clang.Releases[i].Wrapper == header.Version {
				image.describe(before[at:], header, entry)
				return &clang.Releases[i], nil
			}
		}
		return nil, clang.Unknown("an image has a wrapper of version %d", header.Version)
	}
	return nil, nil
}

// readWrapper returns an entry without an offset for what is no wrapper.
func readWrapper(wrapper []byte) (header wrapperHeader, entry wrapperEntry) {
	if _, err := binary.Decode(wrapper, binary.LittleEndian, &header); err == nil && header.EntryOffset <= uint64(len(wrapper)) {
		_, _ = binary.Decode(wrapper[header.EntryOffset:], binary.LittleEndian, &entry)
	}
	return header, entry
}

// describe reads the wrapper's strings. Each has the offsets of a key and a value, and from version 2 a length too.
func (image *Image) describe(wrapper []byte, header wrapperHeader, entry wrapperEntry) {
	from := func(offset uint64) []byte { return wrapper[min(offset, uint64(len(wrapper))):] }
	text := func(offset []byte) string {
		value, _, _ := bytes.Cut(from(binary.LittleEndian.Uint64(offset)), []byte{0})
		return Printable(string(value))
	}
	stride := 8 + 8*int(header.Version)
	for i, rest := uint64(0), from(entry.StringsOffset); i < entry.Strings && len(rest) >= stride; i, rest = i+1, rest[stride:] {
		switch text(rest) {
		case "triple":
			image.Triple = text(rest[8:])
		case "arch":
			image.Architecture = text(rest[8:])
		}
	}
}

var errDamaged = errors.New("its device code is damaged or cut short")

// UnwrapOne returns the image that a driver has been given in its wrapper.
func UnwrapOne(wrapped []byte) (Image, error) {
	images, err := Unwrap(wrapped)
	if len(images) != 1 {
		return Image{}, cmp.Or(err, errors.New("the code holds several images"))
	}
	return images[0], nil
}

// Unwrap returns the images in a file's section for them, where padding may lie between the wrappers.
func Unwrap(section []byte) (images []Image, _ error) {
	for at := bytes.Index(section, wrapperMagic); at >= 0; at = bytes.Index(section, wrapperMagic) {
		section = section[at:]
		_, entry := readWrapper(section)
		if size := uint64(len(section)); entry.ImageOffset == 0 || entry.ImageOffset > size || entry.ImageSize > size-entry.ImageOffset {
			return nil, errDamaged
		}
		image := Image{Bytes: section[entry.ImageOffset:][:entry.ImageSize]}
		release, err := releaseOf(section[:entry.ImageOffset], &image)
		if release == nil {
			return nil, cmp.Or(err, errDamaged)
		}
		image.Wrapped, image.Launch = section[:entry.ImageOffset+entry.ImageSize], &release.Launch
		images, section = append(images, image), section[len(image.Wrapped):]
	}
	return images, nil
}
