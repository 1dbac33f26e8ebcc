package library

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/abi/clang"
)

var loadedLibrary = regexp.MustCompile(`(?m)^\s*(libomptarget\.so\S*) => (.*?)( \(0x[0-9a-f]+\))?$`)

// listLibraries asks the system's loader, which runs none of the program's code for that.
func listLibraries(program string, env []string) string {
	command := exec.Command("/lib64/ld-linux-x86-64.so.2", program)
	command.Env = append(slices.Clone(env), "LD_TRACE_LOADED_OBJECTS=1")
	list, _ := command.Output()
	return string(list)
}

var anyLibrary = regexp.MustCompile(`(?m)^\s*(?:.*? => )?(.*/.*) \(0x[0-9a-f]+\)$`)

// NeededBy returns the paths of the libraries that a program starts with.
func NeededBy(program string, env []string) (paths []string) {
	for _, match := range anyLibrary.FindAllStringSubmatch(listLibraries(program, env), -1) {
		paths = append(paths, match[1])
	}
	return paths
}

// LoadedBy returns the libomptarget that a program would load.
func LoadedBy(program string, env []string) (string, error) {
	match := loadedLibrary.FindStringSubmatch(listLibraries(program, env))
	if match == nil || !strings.Contains(match[2], "/") {
		return "", fmt.Errorf("%q would load no libomptarget", program)
	}
	return match[2], nil
}

// EnvironmentFor is Environment for one program. It wins over the program's rpath,
// and warns of a program that would not load ferry all the same.
func EnvironmentFor(program, dir string, env []string) (_ []string, warning string, err error) {
	if env, err = Environment(dir, env); err != nil {
		return nil, "", err
	}
	file, err := elf.Open(program)
	if err != nil {
		return env, "", nil // a script, which may start anything
	}
	defer func() { _ = file.Close() }()
	if !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return env, fmt.Sprintf("%q is linked statically, so it cannot load ferry", program), nil
	}
	list := listLibraries(program, env)
	asked := loadedLibrary.FindAllStringSubmatch(list, -1) // one for each version among the program's files
	if asked == nil && strings.Contains(list, "libgomp.so") {
		return env, fmt.Sprintf("%q uses GCC's libgomp, which ferry does not replace: build it with clang or flang", program), nil
	} else if asked == nil {
		return env, fmt.Sprintf("%q has no offload code, so only what it starts or opens can use ferry", program), nil
	}
	for _, match := range asked {
		if !slices.ContainsFunc(clang.Releases, func(r clang.Release) bool { return r.Soname == match[1] }) {
			return env, fmt.Sprintf("%q asks for %s, and ferry replaces only the library of %s", program, match[1], clang.Known()), nil
		}
	}
	// An rpath comes before LD_LIBRARY_PATH, but not before a library that is loaded already.
	if slices.ContainsFunc(asked, func(match []string) bool { return !strings.HasPrefix(match[2], dir+"/") }) {
		env = preloading(env)
	}
	return env, "", nil
}

// preloading names the library by a link that only ferry's folder has, since LD_PRELOAD cannot hold a space.
func preloading(env []string) []string { return prepend(env, "LD_PRELOAD", ownName) }
