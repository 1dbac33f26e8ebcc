//go:build linux && amd64 && cgo

package llvm

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
)

const librarySetting = "FERRY_LLVM_LIBRARY"

// A search looks for the library that a program would have loaded without ferry.
type search struct {
	setting string // a file or a folder
	getenv  func(string) string
}

// A candidate is a libomptarget that is not ferry's.
type candidate struct {
	path  string
	major int // 0 if its name does not tell
}

// candidates returns them in the dynamic loader's order, and at least one unless it fails.
func (s *search) candidates(file *platform.File) (found []candidate, _ error) {
	name, before, after := wantedBy(file)
	if s.setting != "" {
		path := s.setting
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			path += "/" + filepath.Base(name)
		}
		c, err := examine(path)
		if err != nil {
			return nil, fmt.Errorf("%s is wrong: %w", librarySetting, err)
		}
		return []candidate{c}, nil
	}
	for _, path := range s.paths(name, before, after) {
		if c, err := examine(path); err == nil && !slices.Contains(found, c) {
			found = append(found, c)
		}
	}
	if found == nil {
		return nil, fmt.Errorf("LLVM's own %s was not found (%s can name it)", abi.Printable(name), librarySetting)
	}
	return found, nil
}

// wantedBy returns the library's name, and the folders to search before and after LD_LIBRARY_PATH.
// The executable's wish comes first, as its library would serve the whole process.
func wantedBy(file *platform.File) (name string, before, after []string) {
	for _, path := range slices.Compact([]string{file.Program, file.Path}) {
		if f, err := abi.OpenFile(path); err == nil {
			b, a := f.SearchPaths()
			before, after = append(before, b...), append(after, a...)
			name = cmp.Or(name, matchingName(f))
			_ = f.Close()
		}
	}
	return cmp.Or(name, "libomptarget.so"), before, after
}

// matchingName corrects the name of a file that was linked with ferry, whose one soname serves every compiler.
func matchingName(f *abi.File) string {
	name, compilers := f.Runtime(), f.Compilers()
	major := majorOf(name)
	if major == 0 || compilers == nil || slices.ContainsFunc(compilers, func(c abi.Compiler) bool { return c.Major == major }) {
		return name
	}
	return fmt.Sprintf("libomptarget.so.%d.1", slices.MaxFunc(compilers, func(a, b abi.Compiler) int { return cmp.Compare(a.Major, b.Major) }).Major)
}

var versionedName = regexp.MustCompile(`libomptarget\.so\.(\d+)[^/]*$`)

func majorOf(name string) (major int) {
	if match := versionedName.FindStringSubmatch(name); match != nil {
		major, _ = strconv.Atoi(match[1])
	}
	return major
}

func (s *search) paths(name string, before, after []string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	var listed []string
	if list := s.getenv("LD_LIBRARY_PATH"); list != "" {
		listed = strings.Split(strings.ReplaceAll(list, ";", ":"), ":")
	}
	folders := slices.Concat(before, listed, after, cachedFolders(name), s.usualFolders(majorOf(name)))
	for i, folder := range folders {
		folders[i] = cmp.Or(folder, ".") + "/" + name // Join would drop a ".." that follows a link
	}
	return folders
}

// cachedFolders returns where ldconfig has seen a name. Its cache holds each path as a C string.
func cachedFolders(name string) (folders []string) {
	cache, _ := os.ReadFile("/etc/ld.so.cache")
	for path := range strings.SplitSeq(string(cache), "\x00") {
		if folder, found := strings.CutSuffix(path, "/"+name); found {
			folders = append(folders, folder)
		}
	}
	return folders
}

// usualFolders are the system's, the distributions' for each version of LLVM, and AMD's and Intel's.
func (s *search) usualFolders(major int) []string {
	rocm := cmp.Or(s.getenv("ROCM_PATH"), "/opt/rocm")
	return []string{
		"/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", fmt.Sprintf("/usr/lib/llvm-%d/lib", major), fmt.Sprintf("/usr/lib64/llvm%d/lib64", major),
		rocm + "/lib/llvm/lib", rocm + "/llvm/lib", cmp.Or(s.getenv("CMPLR_ROOT"), "/opt/intel/oneapi/compiler/latest") + "/lib",
	}
}

// examine refuses any ferry, this one or not, by a symbol that each release has.
func examine(path string) (candidate, error) {
	path, err := filepath.EvalSymlinks(path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return candidate{}, err
	}
	f, err := abi.OpenFile(path)
	if err != nil {
		return candidate{}, err
	}
	defer func() { _ = f.Close() }()
	if f.HasSymbol("__tgt_ferry_loader_lock") {
		return candidate{}, fmt.Errorf("%q is ferry itself", path)
	} else if f.Machine != elf.EM_X86_64 || !f.HasSymbol("__tgt_init_all_rtls") {
		return candidate{}, fmt.Errorf("%q is not a libomptarget for x86-64", path)
	}
	sonames, _ := f.DynString(elf.DT_SONAME)
	return candidate{path, majorOf(strings.Join(sonames, ""))}, nil
}
