// Package nvptx knows what clang's images for NVIDIA GPUs expect of their runtime.
package nvptx

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/abi"
)

// An Image is what a cubin's symbols say.
type Image struct {
	Kernels map[string]Environment // only those of target regions
	// The variables that hold the addresses of these functions, by priority.
	Constructors, Destructors []string
}

// ErrNeedsRPC is the error of an image that calls the host, as the functions of LLVM's GPU libc do.
var ErrNeedsRPC = fmt.Errorf("%w: the image calls the host through LLVM's RPC, as its GPU libc does, and ferry has no RPC server; "+
	"link with -nogpulibc, and printf and malloc go through the driver", errors.ErrUnsupported)

const constructorPrefix, destructorPrefix = "__init_array_object_", "__fini_array_object_"

// HasDestructors reports whether unloading a cubin would run code.
func HasDestructors(image []byte) bool { return bytes.Contains(image, []byte(destructorPrefix)) }

// NeedsRPC reports whether Read would return ErrNeedsRPC.
func NeedsRPC(image []byte) bool {
	if !bytes.Contains(image, []byte("_rpc_client")) {
		return false
	}
	_, err := Read(image)
	return errors.Is(err, ErrNeedsRPC)
}

// Read decodes a cubin.
func Read(contents []byte) (*Image, error) {
	file, err := abi.ParseELF(contents)
	if err != nil {
		return nil, fmt.Errorf("read the cubin: %w", err)
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil, fmt.Errorf("read the cubin's symbols: %w", err)
	}
	image := &Image{Kernels: map[string]Environment{}}
	for i, symbol := range symbols {
		kernel, isEnvironment := strings.CutSuffix(symbol.Name, "_kernel_environment")
		switch {
		// The first comes only with code that uses it. The second is in most images, as OpenMP's own runtime defines it.
		case symbol.Name == "__llvm_libc_rpc_client", symbol.Name == "__llvm_rpc_client" && isUsed(file, contents, i+1):
			return nil, ErrNeedsRPC
		case strings.HasPrefix(symbol.Name, constructorPrefix):
			image.Constructors = append(image.Constructors, symbol.Name)
		case strings.HasPrefix(symbol.Name, destructorPrefix):
			image.Destructors = append(image.Destructors, symbol.Name)
		case isEnvironment:
			if image.Kernels[kernel], err = readEnvironment(file, contents, symbol); err != nil {
				return nil, fmt.Errorf("read %q: %w", symbol.Name, err)
			}
		}
	}
	for _, names := range [][]string{image.Constructors, image.Destructors} {
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(priority(a), priority(b)) })
	}
	return image, nil
}

// isUsed reports whether code or data refers to the symbol with the given index. Debugging information does not count.
func isUsed(file *elf.File, contents []byte, symbol int) bool {
	for _, table := range file.Sections {
		size := map[elf.SectionType]int{elf.SHT_REL: 16, elf.SHT_RELA: 24}[table.Type] //nolint:misspell // the name that ELF gives it
		if size == 0 || int(table.Info) >= len(file.Sections) || file.Sections[table.Info].Flags&elf.SHF_ALLOC == 0 {
			continue
		}
		for rest := bytesOf(table, contents); len(rest) >= size; rest = rest[size:] {
			if int(elf.R_SYM64(binary.LittleEndian.Uint64(rest[8:]))) == symbol {
				return true
			}
		}
	}
	return false
}

// bytesOf returns as much of a section, which may be nil, as the image holds.
func bytesOf(section *elf.Section, image []byte) []byte {
	if section == nil || section.Type == elf.SHT_NOBITS {
		return nil
	}
	rest := image[min(section.Offset, uint64(len(image))):]
	return rest[:min(section.FileSize, uint64(len(rest)))]
}

func priority(name string) int {
	value, _ := strconv.Atoi(name[strings.LastIndex(name, "_")+1:])
	return value
}

func readEnvironment(file *elf.File, contents []byte, symbol elf.Symbol) (environment Environment, err error) {
	if int(symbol.Section) >= len(file.Sections) {
		return environment, errors.New("it is in no section")
	}
	section := file.Sections[symbol.Section]
	data, at := bytesOf(section, contents), symbol.Value-section.Addr
	if at >= uint64(len(data)) {
		return environment, errors.New("its bytes are not in the image")
	}
	_, err = binary.Decode(data[at:], binary.LittleEndian, &environment)
	return environment, err
}
