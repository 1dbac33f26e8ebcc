package abi

import (
	"encoding/binary"
	"os"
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

func FuzzImages(f *testing.F) {
	for _, path := range []string{"/lib/x86_64-linux-gnu/libdl.so.2", "/bin/true"} {
		if image, err := os.ReadFile(path); err == nil {
			f.Add(image)
			f.Add(image[:len(image)/2])
		}
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		if rebound, _, err := Rebind(image, func(string) uintptr { return 1 }); err == nil {
			assert.Len(t, rebound, len(image))
		}
	})
}

func FuzzEntryTables(f *testing.F) {
	f.Add(append([]byte{8: 1, 10: 1, 16: 8}, make([]byte, 39)...))
	f.Add(append([]byte{8}, make([]byte, 31)...))
	f.Add(make([]byte, 33))
	f.Fuzz(func(t *testing.T, table []byte) {
		words := make([]uint64, len(table)/8+8)
		for i := range len(table) / 8 {
			words[i] = binary.LittleEndian.Uint64(table[8*i:])
		}
		// A name is an address in the program, which no parser can check.
		stride, name := entry19Size/8, 1
		if len(table) > 0 && len(table)%entry22Size == 0 && (*entry22)(unsafe.Pointer(&words[0])).isFirst() {
			stride, name = entry22Size/8, 3
		}
		for ; name < len(words); name += stride {
			words[name] = 0
		}
		memory := offHeap(t, words)
		var d Descriptor
		if d.readEntries(memory, memory+uintptr(len(table))) == nil {
			assert.LessOrEqual(t, len(d.Entries), len(table)/entry19Size)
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
		"the limit is 4096":         {1 << 20, 0, 0, 0},
		"claims -1 images":          {1<<32 - 1, 0, 0, 0},
		"table of -32 bytes":        {0, 0, 64, 32},
		"in neither clang 19's for": {0, 0, 64, 97},
	} {
		_, err := ReadDescriptor(offHeap(t, words))
		assert.ErrorContains(t, err, want)
	}
}
