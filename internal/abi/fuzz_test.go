package abi

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func FuzzLocationsAndNames(f *testing.F) {
	for _, text := range []string{";a.c;main;3;1;;", ";p[0:n];a;b.c;7;2;;", ";\x1b[2J;x;1;1;;", ";;;;", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		assert.False(t, strings.ContainsFunc(ParseLocation(text).String()+ParseName(text), unicode.IsControl))
	})
}

func FuzzEntryTables(f *testing.F) {
	f.Add(append([]byte{8: 1, 10: 1, 16: 8}, make([]byte, 39)...))
	f.Add(append([]byte{8: 2, 10: 1, 16: 8}, make([]byte, 4*longEntrySize-17)...))
	f.Add(append([]byte{8}, make([]byte, 31)...))
	f.Add(make([]byte, 33))
	f.Fuzz(func(t *testing.T, table []byte) {
		words := make([]uint64, len(table)/8+8)
		for i := range len(table) / 8 {
			words[i] = binary.LittleEndian.Uint64(table[8*i:])
		}
		// A name is an address in the program, which no parser can check.
		stride, name := shortEntrySize/8, 1
		if (*entryHead)(unsafe.Pointer(&words[0])).isVersioned() {
			stride, name = longEntrySize/8, 3
		}
		for ; name < len(words); name += stride {
			words[name] = 0
		}
		memory := offHeap(t, words)
		var d Descriptor
		if d.readEntries(memory, memory+uintptr(len(table))) == nil {
			assert.LessOrEqual(t, len(d.Entries), len(table)/shortEntrySize)
		}
	})
}

func FuzzWrappers(f *testing.F) {
	for version := range uint32(4) {
		wrapper, err := binary.Append(nil, binary.LittleEndian, []uint64{uint64(version)<<32 | 0xad10ff10, 0, 32, 1, 0, 0, 0, 80, 5, 0})
		require.NoError(f, err)
		f.Add(wrapper, []byte("image"))
	}
	f.Fuzz(func(t *testing.T, before, image []byte) {
		images, _ := Unwrap(slices.Concat(before, image))
		for _, found := range images {
			assert.False(t, strings.ContainsFunc(found.String(), unicode.IsControl))
		}
		if release, err := releaseOf(before, &Image{Bytes: image}); release != nil {
			require.NoError(t, err)
			assert.True(t, bytes.Contains(before, binary.LittleEndian.AppendUint32(slices.Clip(wrapperMagic), release.Wrapper)))
		}
	})
}

func FuzzSections(f *testing.F) {
	f.Add([]byte{0: 1, 8: 2, 16: 8, 32: 1, 40: 4, 47: 0}, uint64(2), false)
	f.Add([]byte{0: 4, 8: 2, 16: 8, 32: 4, 40: 1, 47: 0}, uint64(2), true)
	f.Fuzz(func(t *testing.T, records []byte, size uint64, inBytes bool) {
		words := make([]uint64, 3*maxRecords)
		for i := range min(len(records)/8, len(words)) {
			words[i] = binary.LittleEndian.Uint64(records[8*i:])
		}
		row := offHeap(t, []uint64{1 << 20, uint64(offHeap(t, words)), size, NonContiguous})
		section, err := (&Maps{Count: 1, Bases: row, Begins: row + 8, Sizes: row + 16, Types: row + 24}).Section(0, inBytes)
		if err == nil {
			assert.Less(t, len(section.Dimensions), maxRecords)
		}
	})
}

func offHeap(t *testing.T, words []uint64) uintptr {
	pages, err := unix.Mmap(-1, 0, 8*len(words), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(pages)) })
	copy(unsafe.Slice((*uint64)(unsafe.Pointer(&pages[0])), len(words)), words)
	return uintptr(unsafe.Pointer(&pages[0]))
}

func TestAbsurdDescriptorsAreRefused(t *testing.T) {
	for want, words := range map[string][]uint64{
		"the limit is 4096":      {1 << 20, 0, 0, 0},
		"claims -1 images":       {1<<32 - 1, 0, 0, 0},
		"table of -32 bytes":     {0, 0, 64, 32},
		"not hold whole entries": {0, 0, 64, 95},
	} {
		_, err := ReadDescriptor(offHeap(t, words), nil)
		assert.ErrorContains(t, err, want)
	}
}
