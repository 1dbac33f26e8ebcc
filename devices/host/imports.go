package host

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// An object is an x86-64 shared object that has not been loaded yet.
type object struct {
	bytes   []byte
	symbols []elf.Symbol // none if its section headers are stripped
	table   uint64       // the offset of those symbols
	needed  []string     // libraries
	file    *elf.File
}

func readObject(image []byte) (*object, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, fmt.Errorf("the image is not a whole shared object: %w", err)
	}
	for _, segment := range file.Progs { // the dynamic loader would fault on these
		if size := uint64(len(image)); segment.Off > size || segment.Filesz > size-segment.Off {
			return nil, errors.New("the image is cut short")
		}
	}
	symbols, err := file.DynamicSymbols()
	if errors.Is(err, elf.ErrNoSymbols) {
		return &object{bytes: image, file: file}, nil
	} else if err != nil || file.Class != elf.ELFCLASS64 {
		return nil, fmt.Errorf("the image has no table of 64-bit symbols: %w", errors.Join(err, errors.ErrUnsupported))
	}
	needed, err := file.ImportedLibraries()
	if err != nil {
		return nil, fmt.Errorf("read the image's list of libraries: %w", err)
	}
	return &object{image, symbols, file.SectionByType(elf.SHT_DYNSYM).Offset, needed, file}, nil
}

func (o *object) exports() (names map[string]bool) {
	if o.symbols != nil {
		names = map[string]bool{}
	}
	for _, symbol := range o.symbols {
		names[symbol.Name] = symbol.Section != elf.SHN_UNDEF
	}
	return names
}

// definitions returns the offsets of the object's variables and functions. clang hides the functions
// of device code, so they are only in the full table, among the static ones and after them.
func definitions(image []byte) map[string]uint64 {
	offsets := map[string]uint64{}
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return offsets
	}
	all, _ := file.Symbols() // a stripped image has none
	exported, _ := file.DynamicSymbols()
	hidden := slices.DeleteFunc(slices.Clone(all), func(s elf.Symbol) bool { return elf.ST_VISIBILITY(s.Other) != elf.STV_HIDDEN })
	for _, symbol := range slices.Concat(all, hidden, exported) { // the last of a name counts
		kind := elf.ST_TYPE(symbol.Info)
		if symbol.Section != elf.SHN_UNDEF && symbol.Section < elf.SHN_LORESERVE && (kind == elf.STT_FUNC || kind == elf.STT_OBJECT) {
			offsets[symbol.Name] = symbol.Value
		}
	}
	return offsets
}

// dropLibraries makes a copy of the object do without some libraries, from which it must import nothing more.
// Each is renamed to libc, which is there in any case, and the versions that were asked of it become optional.
func (o *object) dropLibraries(image []byte, drops func(name string) bool) {
	const libc, weakVersion, recordSize = "libc.so.6\x00", 2, 16
	from := func(table []byte, offset uint64) []byte { return table[min(offset, uint64(len(table))):] }
	field := func(record []byte, at int) uint64 { return uint64(binary.LittleEndian.Uint32(record[at:])) }
	names := o.file.Sections[o.file.SectionByType(elf.SHT_DYNSYM).Link].Offset
	rename := func(offset uint64) bool {
		name, _, _ := bytes.Cut(from(o.bytes, names+offset), []byte{0})
		return len(name) >= len(libc)-1 && drops(string(name)) && copy(from(image, names+offset), libc) > 0
	}
	needed, _ := o.file.DynValue(elf.DT_NEEDED)
	for _, offset := range needed {
		rename(offset)
	}
	// Libraries and their versions are both chains of records, whose last field is the distance to the next.
	chain := func(first []byte) (records [][]byte) {
		for rest := first; len(rest) >= recordSize; rest = from(rest, cmp.Or(field(rest, 12), uint64(len(rest)))) {
			records = append(records, rest)
		}
		return records
	}
	if section := o.file.SectionByType(elf.SHT_GNU_VERNEED); section != nil {
		for _, library := range chain(from(image, section.Offset)) {
			if rename(field(library, 4)) {
				for _, version := range chain(from(library, field(library, 8))) {
					version[4] |= weakVersion
				}
			}
		}
	}
}

// rebind returns a copy of the object that uses replace(name), where that is not 0, in place of each import.
//
// The symbol becomes hidden and absolute, so the dynamic loader looks for no other,
// and even the image's constructors use the replacement.
func (o *object) rebind(replace func(name string) uintptr) ([]byte, error) {
	image := slices.Clone(o.bytes)
	for i, symbol := range o.symbols {
		if symbol.Section != elf.SHN_UNDEF {
			continue
		}
		if address := replace(symbol.Name); address != 0 {
			const nameSize = 4
			at := o.table + uint64(i+1)*elf.Sym64Size + nameSize // the list leaves out the null symbol
			if o.table > uint64(len(image)) || at+elf.Sym64Size-nameSize > uint64(len(image)) {
				return nil, errors.New("the image's symbols lie outside it")
			}
			image[at], image[at+1] = elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC), byte(elf.STV_HIDDEN)
			binary.LittleEndian.PutUint16(image[at+2:], uint16(elf.SHN_ABS))
			binary.LittleEndian.PutUint64(image[at+4:], uint64(address))
		}
	}
	return image, nil
}
