package abi

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Rebind returns a copy of a shared object that calls replace(name), where that is
// not 0, in place of each function that it imports. It also says what the imports
// need of libomp.
//
// The symbol becomes hidden and absolute, so the dynamic loader looks for no other,
// and even the image's constructors call the replacement.
func Rebind(image []byte, replace func(name string) uintptr) (_ []byte, traits Traits, err error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, 0, fmt.Errorf("read the image: %w", err)
	}
	for _, segment := range file.Progs { // the dynamic loader would fault on these
		if size := uint64(len(image)); segment.Off > size || segment.Filesz > size-segment.Off {
			return nil, 0, errors.New("the image is cut short")
		}
	}
	symbols, err := file.DynamicSymbols()
	if errors.Is(err, elf.ErrNoSymbols) {
		return image, UsesOpenMP | SetsControls, nil // its section headers are stripped
	} else if err != nil || file.Class != elf.ELFCLASS64 {
		return nil, 0, fmt.Errorf("the image has no table of 64-bit symbols: %w", errors.Join(err, errors.ErrUnsupported))
	}
	table, image := file.SectionByType(elf.SHT_DYNSYM).Offset, slices.Clone(image)
	for i, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF {
			continue
		}
		traits |= traitsOf(symbol.Name)
		if address := replace(symbol.Name); address != 0 {
			const nameSize = 4
			at := table + uint64(i+1)*elf.Sym64Size + nameSize // the list leaves out the null symbol
			if table > uint64(len(image)) || at+elf.Sym64Size-nameSize > uint64(len(image)) {
				return nil, 0, errors.New("the image's symbols lie outside it")
			}
			image[at], image[at+1] = elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC), byte(elf.STV_HIDDEN)
			binary.LittleEndian.PutUint16(image[at+2:], uint16(elf.SHN_ABS))
			binary.LittleEndian.PutUint64(image[at+4:], uint64(address))
		}
	}
	return image, traits, nil
}

func traitsOf(imported string) Traits {
	switch imported {
	case "omp_get_device_num", "omp_is_initial_device", "omp_get_wtime", "omp_get_num_devices", "omp_get_initial_device":
		return 0
	}
	switch {
	case strings.HasPrefix(imported, "omp_set_") && !strings.HasSuffix(imported, "_lock"):
		return UsesOpenMP | SetsControls
	case strings.HasPrefix(imported, "omp_"), strings.HasPrefix(imported, "__kmpc_"):
		return UsesOpenMP
	}
	return 0
}
