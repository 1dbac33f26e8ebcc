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
)

// A Target is the GPU that a cubin was built for.
type Target struct {
	SM    int  // such as 90
	Exact bool // as with sm_90a, which no later GPU runs
}

// TargetOf reads a cubin's header. The SM is 0 if there is none.
func TargetOf(image []byte) Target {
	const flagsOffset, wideABI = 48, 8
	if len(image) < flagsOffset+4 {
		return Target{}
	}
	flags := binary.LittleEndian.Uint32(image[flagsOffset:])
	if image[elf.EI_ABIVERSION] >= wideABI {
		return Target{int(flags >> 8 & 0xff), flags&0x8 != 0}
	}
	return Target{int(flags & 0xff), flags&0x800 != 0}
}

func (t Target) String() string {
	if t.Exact {
		return fmt.Sprintf("sm_%da", t.SM)
	}
	return fmt.Sprint("sm_", t.SM)
}

// Fit is 0 if a GPU of that architecture cannot run the cubin, and higher the closer they are.
func (t Target) Fit(architecture string) int {
	sm, _ := strconv.Atoi(strings.TrimPrefix(architecture, "sm_"))
	if t.SM/10 != sm/10 || t.SM > sm || t.Exact && t.SM != sm {
		return 0
	}
	return t.SM
}

// An Image is what a cubin's symbols say.
type Image struct {
	Kernels map[string]Environment // only those of target regions
	// The variables that hold the addresses of these functions, by priority.
	Constructors, Destructors []string
}

// ErrNeedsRPC is the error of an image that calls the host through LLVM's GPU libc.
var ErrNeedsRPC = fmt.Errorf("%w: the image is linked with LLVM's GPU libc, and ferry has no RPC server for it; "+
	"link with -nolibc, and printf goes through the driver", errors.ErrUnsupported)

const constructorPrefix, destructorPrefix = "__init_array_object_", "__fini_array_object_"

// HasDestructors reports whether unloading a cubin would run code.
func HasDestructors(image []byte) bool { return bytes.Contains(image, []byte(destructorPrefix)) }

// Read decodes a cubin.
func Read(contents []byte) (*Image, error) {
	// A cubin has CUDA's version where package elf insists on ELF's.
	const versionOffset = 20
	if contents = slices.Clone(contents); len(contents) >= versionOffset+4 {
		binary.LittleEndian.PutUint32(contents[versionOffset:], uint32(elf.EV_CURRENT))
	}
	file, err := elf.NewFile(bytes.NewReader(contents))
	if err != nil {
		return nil, fmt.Errorf("read the cubin: %w", err)
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil, fmt.Errorf("read the cubin's symbols: %w", err)
	}
	image := &Image{Kernels: map[string]Environment{}}
	for _, symbol := range symbols {
		kernel, isEnvironment := strings.CutSuffix(symbol.Name, "_kernel_environment")
		switch {
		case symbol.Name == "__llvm_libc_rpc_client", symbol.Name == "__llvm_rpc_client":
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

func priority(name string) int {
	value, _ := strconv.Atoi(name[strings.LastIndex(name, "_")+1:])
	return value
}

func readEnvironment(file *elf.File, contents []byte, symbol elf.Symbol) (environment Environment, err error) {
	if int(symbol.Section) >= len(file.Sections) {
		return environment, errors.New("it is in no section")
	}
	section := file.Sections[symbol.Section]
	at := section.Offset + symbol.Value - section.Addr
	if section.Type == elf.SHT_NOBITS || at > uint64(len(contents)) {
		return environment, errors.New("its bytes are not in the image")
	}
	_, err = binary.Decode(contents[at:], binary.LittleEndian, &environment)
	return environment, err
}
