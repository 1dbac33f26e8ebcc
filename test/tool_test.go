//go:build linux && amd64

package test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunPutsAProgramOnFerry(t *testing.T) {
	t.Parallel()
	program := compile(t, "programs/mapping/overaligned_types.c") // LLVM fails it
	execute(t, []string{"LD_LIBRARY_PATH=/usr/lib/llvm-22/lib"}, "", built(t, "bin/ferry"), "run", program).requireSuccess(t)
}

func TestRunPassesEverythingThrough(t *testing.T) {
	t.Parallel()
	ferry := built(t, "bin/ferry")
	script := filepath.Join(t.TempDir(), "script")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\ncat; echo \"$1\" >&2; exit 7"), 0o700))
	result := execute(t, nil, "input", ferry, "run", script, "--help $HOME")
	assert.Equal(t, outcome{"input", "--help $HOME\n", 7 << 8}, result)
	assert.Equal(t, syscall.SIGTERM, execute(t, nil, "", ferry, "run", "--", "sh", "-c", "kill $$").status.Signal())

	missing := execute(t, nil, "", ferry, "run", "./no such program")
	assert.Equal(t, 127, missing.status.ExitStatus())
	assert.Contains(t, missing.stderr, `cannot run "./no such program"`)
	assert.Contains(t, execute(t, nil, "", ferry, "run").stderr, "name the program")
}

func TestInfoListsDevicesAndSettings(t *testing.T) {
	t.Parallel()
	env := []string{"OMP_DEFAULT_DEVICE=2", "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS=maybe"}
	text := execute(t, env, "", built(t, "bin/ferry"), "info").requireSuccess(t).stdout
	assert.Regexp(t, `3 +host device 3`, text)
	assert.Regexp(t, `OMP_DEFAULT_DEVICE +2 `, text)
	assert.Contains(t, text, `LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS="maybe" is ignored`)
}

func TestTheLibraryLinksNothingOfLLVMsButLibomp(t *testing.T) {
	t.Parallel()
	file, err := elf.Open(built(t, "lib/libomptarget.so.22.1"))
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	needed, err := file.ImportedLibraries()
	require.NoError(t, err)
	assert.Subset(t, []string{"libomp.so.5", "libc.so.6", "ld-linux-x86-64.so.2"}, needed)
}

func TestTheDemoChecksOutAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	result := onFerry(t, []string{"TMPDIR=" + scratch}, compile(t, filepath.Join("..", "examples", "walkers", "walkers.c"), "-DSTEPS=2000"))
	assert.True(t, strings.HasSuffix(result.requireSuccess(t).stdout, "the results match the host's\n"))
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}
