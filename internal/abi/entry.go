package abi

import (
	"encoding/binary"
	"slices"

	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/raw"
)

// An Entry names a kernel or a variable of the images.
type Entry struct {
	Kind    EntryKind
	Name    string
	Address uintptr // of the host's counterpart
	Size    uint64
}

// EntryKind says what an Entry's name stands for in an image.
type EntryKind uint8

// The kinds of entry.
const (
	Kernel EntryKind = iota
	Variable
	Function     // a variable that holds the device address of the host's function
	VirtualTable // a variable that holds the device address of the host's table of virtual functions
)

const (
	flagIndirect     = 0x8
	flagRequires     = 0x10
	flagVirtualTable = 0x20

	languageOpenMP = 1
	entryVersion   = 1
)

// These are the two layouts of an entry. Only the long one has a version.
type (
	shortEntry struct {
		address, name uintptr
		size          uint64
		flags, data   uint32
	}
	longEntry struct {
		entryHead
		address, name uintptr
		size, data    uint64
		_             uintptr
	}
	entryHead struct {
		reserved          uint64
		version, language uint16
		flags             uint32
	}
)

const shortEntrySize, longEntrySize = 32, 56

// isVersioned tells the layouts apart. A short entry for requires also starts with
// a zero word, but a pointer to its name follows, not a version and a language. Tables that
// people write by hand have version 0, which is laid out as 1.
func (h *entryHead) isVersioned() bool {
	return h.reserved == 0 && (h.version > 0 || h.language > 0) && h.language < 16 && h.flags < 1<<8
}

func (d *Descriptor) readEntries(begin, end uintptr) error {
	length, size := int(end-begin), shortEntrySize
	if length >= shortEntrySize && raw.Pointer[entryHead](begin).isVersioned() {
		if size = longEntrySize; raw.Pointer[entryHead](begin).version > entryVersion {
			return unknownEntry(raw.Pointer[entryHead](begin))
		}
	}
	if length < 0 || length%size != 0 {
		return clang.Unknown("an entry table of %d bytes does not hold whole entries of %d", length, size)
	}
	if d.HasShortEntries = size == shortEntrySize; d.HasShortEntries {
		for _, e := range raw.Slice[shortEntry](begin, length/size) {
			d.add(longEntry{entryHead: entryHead{flags: e.flags}, address: e.address, name: e.name, size: e.size, data: uint64(e.data)})
		}
		return nil
	}
	// One file may hold the objects of several compilers.
	entries := raw.Slice[longEntry](begin, length/size)
	if i := slices.IndexFunc(entries, func(e longEntry) bool { return e.version > entryVersion }); i >= 0 {
		return unknownEntry(&entries[i].entryHead)
	}
	for _, e := range entries {
		if e.language == languageOpenMP {
			d.add(e)
		}
	}
	return nil
}

func unknownEntry(h *entryHead) error { return clang.Unknown("an entry has version %d", h.version) }

func (d *Descriptor) add(e longEntry) {
	switch {
	case e.flags&flagRequires != 0 && e.address == 0:
		d.Requires = append(d.Requires, Requires(e.data))
	case e.address != 0:
		d.Entries = append(d.Entries, Entry{e.kind(), raw.String(e.name), e.address, e.size})
	}
}

func (e *longEntry) kind() EntryKind {
	switch {
	case e.size == 0:
		return Kernel
	case e.flags&flagVirtualTable != 0:
		return VirtualTable
	case e.flags&flagIndirect != 0:
		return Function
	}
	return Variable
}

// EncodeEntries returns a table in either layout. text returns the address of a name as a C string.
func EncodeEntries(entries []Entry, requires []Requires, isShort bool, text func(string) uintptr) (table []byte) {
	add := func(e Entry, flags uint32, data uint64) {
		address, name := uint64(e.Address), uint64(text(e.Name))
		words := []uint64{0, entryVersion | languageOpenMP<<16 | uint64(flags)<<32, address, name, e.Size, data, 0}
		if isShort {
			words = []uint64{address, name, e.Size, uint64(flags) | data<<32}
		}
		table, _ = binary.Append(table, binary.LittleEndian, words)
	}
	for _, e := range entries {
		add(e, [...]uint32{Function: flagIndirect, VirtualTable: flagVirtualTable}[e.Kind], 0)
	}
	for _, clauses := range requires { // last, as LLVM tells a short table by its first word
		add(Entry{}, flagRequires, uint64(clauses))
	}
	return table
}
