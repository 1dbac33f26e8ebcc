package abi

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A File is an executable or a shared library on disk.
type File struct {
	*elf.File
	path string
}

// OpenFile opens a file, which the caller closes.
func OpenFile(path string) (*File, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", path, err)
	}
	return &File{file, path}, nil
}

func (f *File) section(name string) (contents []byte) {
	if section := f.Section(name); section != nil {
		contents, _ = section.Data()
	}
	return contents
}

const deviceCodeSection = ".llvm.offloading"

// Images returns the file's device code.
func (f *File) Images() ([]Image, error) {
	images, err := Unwrap(f.section(deviceCodeSection))
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", f.path, err)
	}
	return images, nil
}

// A Compiler is one that has left its name in a file.
type Compiler struct {
	Name  string // such as "clang 22.1.8"
	Major int
}

var compilerName = regexp.MustCompile(`\b(clang|flang)(?:-new)? version ((\d+)[\w.]*)`)

// Compilers returns the versions of clang and flang that made the file's objects.
func (f *File) Compilers() (all []Compiler) {
	for _, match := range compilerName.FindAllStringSubmatch(string(f.section(".comment")), -1) {
		major, _ := strconv.Atoi(match[3])
		if compiler := (Compiler{match[1] + " " + match[2], major}); !slices.Contains(all, compiler) {
			all = append(all, compiler)
		}
	}
	return all
}

// Runtime returns the name by which the file asks for a libomptarget, or "".
func (f *File) Runtime() string {
	needed, _ := f.ImportedLibraries()
	if i := slices.IndexFunc(needed, func(name string) bool { return strings.HasPrefix(filepath.Base(name), "libomptarget.so") }); i >= 0 {
		return needed[i]
	}
	return ""
}

// HasSymbol reports whether the file exports or imports a name.
func (f *File) HasSymbol(name string) bool {
	symbols, _ := f.DynamicSymbols()
	return slices.ContainsFunc(symbols, func(symbol elf.Symbol) bool { return symbol.Name == name })
}

// SearchPaths returns the folders that the file has the dynamic loader search before LD_LIBRARY_PATH, and after it.
func (f *File) SearchPaths() (before, after []string) {
	if after = f.folders(elf.DT_RUNPATH); after == nil {
		before = f.folders(elf.DT_RPATH)
	}
	return before, after
}

func (f *File) folders(tag elf.DynTag) (folders []string) {
	origin := strings.NewReplacer("${ORIGIN}", filepath.Dir(f.path), "$ORIGIN", filepath.Dir(f.path))
	lists, _ := f.DynString(tag)
	for _, list := range lists {
		for folder := range strings.SplitSeq(list, ":") {
			folders = append(folders, origin.Replace(folder))
		}
	}
	return folders
}
