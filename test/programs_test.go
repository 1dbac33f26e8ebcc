//go:build linux && amd64

package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A program checks itself and exits with 0. Comment lines in it can say more:
//
//	env: K=V             set for the run
//	flags: ...           more compiler flags
//	library: -DLIB       also build the file as a shared library, whose path is argv[1]
//	expect-abort: TEXT   it must abort, with TEXT on standard error
//	expect-stderr: TEXT  it must succeed, with TEXT on standard error
//	since-clang: N WHY   earlier compilers cannot build it, or pass too little for it
//	until-clang: N WHY   the same of later ones
//	llvm22: fails        for the reader: LLVM 22.1.8 gets this one wrong
type program struct {
	path, text string
}

func readProgram(t *testing.T, path string) program {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return program{path, string(text)}
}

func (p program) says(key string) (values []string) {
	for _, match := range regexp.MustCompile(`(?m)^(?://|!) `+key+`: (.*)$`).FindAllStringSubmatch(p.text, -1) {
		values = append(values, match[1])
	}
	return values
}

func (p program) flags(t *testing.T) []string {
	flags := strings.Fields(strings.Join(p.says("flags"), " "))
	if filepath.Ext(p.path) == ".f90" {
		flags = append(flags, "-L"+built(t, "lib")) // only ferry has the functions that flang's kernels call
	}
	if strings.Contains(p.text, "#include <ferry.h>") {
		flags = append(flags, ferryFlags(t)...)
	}
	return flags
}

func (p program) build(t *testing.T, compile func(*testing.T, string, ...string) string) (command []string) {
	flags := p.flags(t)
	command = append(command, compile(t, p.path, flags...))
	for _, library := range p.says("library") {
		command = append(command, compile(t, p.path, append(strings.Fields("-shared -fPIC "+library), flags...)...))
	}
	return command
}

func (p program) check(t *testing.T, result outcome) {
	aborts, warnings := p.says("expect-abort"), p.says("expect-stderr")
	if aborts != nil {
		require.Equal(t, syscall.SIGABRT, result.status.Signal(), result.stderr)
	} else {
		result.requireSuccess(t)
	}
	for _, text := range append(aborts, warnings...) {
		assert.Contains(t, result.stderr, text)
	}
	if aborts == nil && warnings == nil {
		assert.Empty(t, result.stderr, "the library prints nothing unasked")
	}
}

func TestPrograms(t *testing.T) {
	paths, err := filepath.Glob("programs/*/*")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		if strings.HasPrefix(path, "programs/gpu/") {
			continue // TestProgramsOnTheSimulator runs these
		}
		t.Run(strings.TrimPrefix(path, "programs/"), func(t *testing.T) {
			t.Parallel()
			p := readProgram(t, path)
			command := p.build(t, compile)
			for range 2 {
				p.check(t, onFerry(t, p.says("env"), command...))
			}
		})
	}
}
