//go:build linux && amd64

package test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	releases "github.com/ferry/ferry/internal/abi/clang"
)

// These tests cover each compiler's layouts without that compiler.

// layouts has the versions of the wrapper, the entries and the launch, and how the kernel is built.
var layouts = map[clang]struct{ versions, host, gpu string }{
	18: {versions: "1 0 2"},
	19: {versions: "1 0 3"},
	20: {versions: "1 1 3"},
	21: {versions: "1 1 3"},
	22: {versions: "1 1 3"},
	23: {versions: "2 1 5", host: "-DLAST -DPOINTERS", gpu: "-DLAST"},
}

const updated = ".....#.#.#.#....\n.....#.#.#.#....\n"

func byHand(t *testing.T, v clang, image, args string) []string {
	program := compileWith(t, "clang-22", "testdata/by_hand.c")
	return append([]string{program, v.soname(), image}, strings.Fields(args)...)
}

func kernelByHand(t *testing.T, flags string) string {
	return compileWith(t, "clang-22", "testdata/by_hand_kernel.c", strings.Fields("-shared -fPIC "+flags)...)
}

func TestEachLayoutOnAHostDevice(t *testing.T) {
	t.Parallel()
	require.Len(t, layouts, len(releases.Releases))
	for v, layout := range layouts {
		assert.Equal(t, outcome{stdout: "digits 123456, variable 42, environment 0: buffer 0, team bytes 0, fallback 0, its memory 0\n" +
			updated + "table mapped 0, team memory limit 4294967295\n"},
			onFerry(t, nil, byHand(t, v, kernelByHand(t, layout.host), layout.versions)...), "clang %d", v)
	}
}

func TestEachLayoutOnAGPU(t *testing.T) {
	t.Parallel()
	simulator(t)
	cubin := filepath.Join(t.TempDir(), "cubin")
	output, err := exec.Command(built(t, "nvptx/cuda/bin/ptxas"), "-arch=sm_80", "-o", cubin, "testdata/by_hand.ptx").CombinedOutput()
	require.NoError(t, err, "%s", output)
	run := func(v clang, teamMemory string) (outcome, string) {
		env := []string{"SIMULATOR_GPUS=80", twinsIn(t, []byte(readFile(t, kernelByHand(t, layouts[v].gpu))))}
		return simulate(t, "lib", env, byHand(t, v, cubin, layouts[v].versions+" "+teamMemory)...)
	}
	check := func(v clang, teamMemory, seen string, shared int) {
		result, log := run(v, teamMemory)
		assert.Equal(t, outcome{stdout: "digits 123456, variable 42, environment 1: buffer 1, " + seen + "\n" +
			updated + "table mapped 0, team memory limit 49152\n"}, result, "clang %d", v)
		assert.Contains(t, log, fmt.Sprintf("launch kernel 3,1,1 x 32,1,1 + %d:", shared))
		assert.Contains(t, log, "  indirect +0 7000\n  indirect +8 7008\n  indirect +10 7010\n")
	}
	for v := range layouts {
		check(v, "", "team bytes 0, fallback 0, its memory 0", 0)
	}

	// The kernel has 1 KiB of static shared memory, so 48128 bytes are left.
	check(22, "48129 2", "team bytes 0, fallback 0, its memory 0", 48129)
	check(23, "48128 2", "team bytes 48128, fallback 0, its memory 0", 48128)
	check(23, "48129 1", "team bytes 0, fallback 1, its memory 0", 0)
	check(23, "48129 2", "team bytes 48129, fallback 2, its memory 1", 0)
	result, _ := run(23, "48129 0")
	assert.Contains(t, result.stderr, "its teams ask for 48129 bytes of dynamic memory each, and have room for 48128")
}

func TestAnUnknownVersionIsRefused(t *testing.T) {
	t.Parallel()
	for versions, want := range map[string]string{
		"3 1 5": "an image has a wrapper of version 3", "2 2 5": "an entry has version 2",
		"2 1 0": "launch has version 0", "2 1 4": "launch has version 4", "2 1 6": "launch has version 6", "2 1 35": "launch has version 35",
	} {
		result := onFerry(t, nil, byHand(t, 23, kernelByHand(t, layouts[23].host), versions)...)
		assert.Equal(t, syscall.SIGABRT, result.status.Signal(), versions)
		assert.Contains(t, result.stderr, want+", so it comes from a compiler that ferry does not know: ferry runs programs from clang 18 to 23\n")
		assert.Empty(t, result.stdout)
	}
}
