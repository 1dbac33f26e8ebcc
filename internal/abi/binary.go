package abi

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/symbols"
)

// A Binary is the device code of a file that is not loaded, and whose host code will not run.
type Binary struct {
	Images  []Image
	Regions []*Region // in the order of their symbols
	// Unusable, if not nil, says why its kernels cannot do without the host code.
	Unusable error
}

// A Region is the kernel of a target region.
type Region struct {
	Symbol     string
	Parameters []Parameter // nil if no image describes them
}

// IsWrapped reports whether code starts as an OffloadBinary.
func IsWrapped(code []byte) bool { return bytes.HasPrefix(code, wrapperMagic) }

// HasDeviceCode reports whether a file is worth giving to ReadBinary.
func HasDeviceCode(contents []byte) bool {
	return IsWrapped(contents) || bytes.Contains(contents, []byte(deviceCodeSection))
}

// ReadBinary decodes an executable, a shared library or an OffloadBinary. The result refers to contents.
func ReadBinary(contents []byte) (_ *Binary, err error) {
	if !IsWrapped(contents) {
		if contents, err = deviceCodeOf(contents); err != nil {
			return nil, err
		}
	}
	b, regions := new(Binary), map[string]*Region{}
	if b.Images, err = Unwrap(contents); err != nil {
		return nil, err
	}
	for _, image := range b.Images {
		if MachineOf(image.Bytes) == elf.EM_NONE {
			continue
		}
		if err = b.addRegions(regions, image); err != nil {
			return nil, fmt.Errorf("its code for %v: %w", image, err)
		}
	}
	for _, symbol := range slices.Sorted(maps.Keys(regions)) {
		b.Regions = append(b.Regions, regions[symbol])
	}
	if len(regions) > 0 {
		return b, nil
	} else if slices.ContainsFunc(b.Images, Image.IsBitcode) {
		return nil, errors.New("its device code is bitcode, and ferry has no JIT")
	}
	return nil, errors.New("its device code has no target region")
}

func deviceCodeOf(contents []byte) ([]byte, error) {
	if !bytes.HasPrefix(contents, []byte(elf.ELFMAG)) {
		return nil, fmt.Errorf("its %d bytes are not an executable, a shared library or an OffloadBinary", len(contents))
	}
	file, err := readLinked(contents)
	if err != nil {
		return nil, err
	}
	section := file.section(deviceCodeSection)
	if len(section) == 0 {
		return nil, errors.New("it has no device code: build it with -fopenmp, and -fopenmp-targets or --offload-arch")
	}
	return section, nil
}

// readLinked opens a file or an image, unless ferry could not call its kernels.
func readLinked(contents []byte) (*File, error) {
	parsed, err := ParseELF(contents)
	if err != nil {
		return nil, fmt.Errorf("it is cut short or damaged: %w", err)
	}
	file := &File{File: parsed}
	compilers := file.Compilers()
	switch {
	case file.Type == elf.ET_REL:
		return nil, errors.New("it is an object file, which must be linked first")
	case slices.ContainsFunc(compilers, func(c Compiler) bool { return strings.HasPrefix(c.Name, "flang") }):
		return nil, errors.New("flang built it, whose kernels take Fortran's descriptors")
	case compilers != nil && !slices.ContainsFunc(compilers, func(c Compiler) bool { return c.Major >= clang.Releases[0].Major }):
		return nil, clang.Unknown("%s built it", compilers[0].Name)
	}
	return file, nil
}

// ParseELF opens an ELF file, which may be a cubin: that has CUDA's version where package elf insists on ELF's.
func ParseELF(contents []byte) (*elf.File, error) {
	const versionOffset = 20
	if MachineOf(contents) == elf.EM_CUDA && len(contents) >= versionOffset+4 {
		contents = slices.Clone(contents)
		binary.LittleEndian.PutUint32(contents[versionOffset:], uint32(elf.EV_CURRENT))
	}
	return elf.NewFile(bytes.NewReader(contents))
}

func (b *Binary) addRegions(regions map[string]*Region, image Image) error {
	file, err := readLinked(image.Bytes)
	if err != nil {
		return err
	}
	all, _ := file.Symbols() // an image may have either table alone
	exported, _ := file.DynamicSymbols()
	for _, symbol := range slices.Concat(all, exported) {
		if variable, isLinked := strings.CutSuffix(symbol.Name, "_decl_tgt_ref_ptr"); isLinked {
			b.Unusable = fmt.Errorf("the device code reaches %s through a pointer that only its own program sets, "+
				"as with declare target link or unified_shared_memory", Printable(symbols.Variable(variable)))
		}
		isFunction := elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL
		if isFunction && symbols.KernelLine(symbol.Name) > 0 && regions[symbol.Name] == nil {
			regions[symbol.Name] = &Region{Symbol: symbol.Name}
		}
	}
	if data, err := file.DWARF(); err == nil {
		describeParameters(data, regions)
	}
	return nil
}
