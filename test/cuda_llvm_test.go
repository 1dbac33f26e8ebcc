//go:build linux && amd64

package test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests hold ferry against LLVM's own libraries on the simulator.

const nvptxLLVM19 = "nvptx/usr/lib/llvm-19/lib"

// llvm22As returns a folder in which the programs of another compiler find LLVM 22's library.
func llvm22As(t *testing.T, v clang) string {
	dir := t.TempDir()
	require.NoError(t, os.Symlink(llvm22+"/libomptarget.so.22.1", dir+"/"+v.soname()))
	require.NoError(t, os.Symlink(llvm22+"/libomp.so", dir+"/libomp.so"))
	return dir
}

var (
	callCounts = regexp.MustCompile(`(?m)^calls (\w+) (\d+)\n`)
	// LLVM 22 writes the device environment only after the constructors have run. ferry writes it before, as 19 does.
	constructorsEnvironment = regexp.MustCompile(`(device\$init .*\n)(  (environment|indirect) .*\n)*`)
	// LLVM 22 does this to an image that runs no destructors, unless the exiting thread has its context.
	unloadWithoutContext = regexp.MustCompile(`.*cuModuleUnload: broken rule: .*current.*\n`)
)

func TestLaunchesAreThoseOfLLVM(t *testing.T) {
	const withoutRunners = "-O1 -mllvm -nvptx-emit-init-fini-kernel=false" // constructors and destructors, but no kernel that calls them
	for _, c := range []struct {
		compiler, runtime clang
		flags             string
	}{
		{19, 19, "-O1"}, {19, 22, "-O1"}, {18, 18, "-O2"}, {21, 22, "-O0"}, {21, 22, "-O2"}, {21, 22, "-O2 -foffload-lto"},
		{19, 19, withoutRunners}, {19, 22, withoutRunners},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			program := c.compiler.compileForGPU(t, "testdata/launches.cpp", strings.Fields("-fopenmp-extensions "+c.flags)...)
			commands, llvm := [2][]string{{program}, {program}}, nvptxLLVM19
			switch c.runtime {
			case 18: // it needs the C library that it came with
				commands[0], llvm = c.runtime.withItsSystem(t, program)
			case 22:
				llvm = llvm22As(t, c.compiler)
			}
			for _, env := range [][]string{
				nil,
				{"OMP_NUM_TEAMS=5", "OMP_TEAMS_THREAD_LIMIT=96", "LIBOMPTARGET_STACK_SIZE=4096", "LIBOMPTARGET_HEAP_SIZE=65536"},
				{"SIMULATOR_GPUS=90 90", "OMP_DEFAULT_DEVICE=1", "LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT=64",
					"LIBOMPTARGET_SHARED_MEMORY_SIZE=256", "LIBOMPTARGET_DEVICE_RTL_DEBUG=1"},
			} {
				var logs []string
				for i, runtime := range []string{llvm, "lib"} {
					result, log := simulate(t, runtime, env, commands[i]...)
					if c.runtime == 22 && runtime == llvm {
						result.stderr = unloadWithoutContext.ReplaceAllString(result.stderr, "")
					}
					require.Empty(t, result.requireSuccess(t).stderr)
					if log = callCounts.ReplaceAllString(log, ""); c.runtime == 22 {
						log = constructorsEnvironment.ReplaceAllString(log, "$1")
					}
					logs = append(logs, log)
				}
				assert.Equal(t, logs[0], logs[1], env)
				for _, part := range []string{"buffer on the device", "indirect +", "->b0009", "->c0001 ->d0000"} {
					assert.Contains(t, logs[1], part)
				}
				// clang 19 loses one of these kernels in some builds of the same source.
				for _, runner := range []string{"nvptx$device$init", "nvptx$device$fini"} {
					assert.Equal(t, strings.Contains(readFile(t, program), ".nv.constant0."+runner), strings.Contains(logs[1], "launch "+runner), runner)
				}
			}
		})
	}
}

func TestLLVMLeavesTheContextsThatFerryDoes(t *testing.T) {
	t.Parallel()
	program := clang(19).compileForGPU(t, "programs/gpu/context_follows_the_device.c")
	result, _ := simulate(t, llvm22As(t, 19), []string{"SIMULATOR_GPUS=90 90"}, program)
	result.requireSuccess(t)
}

// callsPerRegion leaves out the calls that only read or set the thread's context.
func callsPerRegion(t *testing.T, runtime, program, data string, env ...string) (calls map[string]int, total int) {
	calls = map[string]int{}
	for regions, sign := range map[int]int{100: -1, 200: 1} {
		result, log := simulate(t, runtime, env, program, data, strconv.Itoa(regions))
		result.requireSuccess(t)
		for _, match := range callCounts.FindAllStringSubmatch(log, -1) {
			n, _ := strconv.Atoi(match[2])
			calls[match[1]] += sign * n
		}
	}
	for name, n := range calls {
		if calls[name] = n / 100; n < 100 || strings.HasPrefix(name, "cuCtx") {
			delete(calls, name)
		}
		total += calls[name]
	}
	return calls, total
}

func TestARegionMakesFewerDriverCallsThanLLVMs(t *testing.T) {
	t.Parallel()
	program := clang(19).compileForGPU(t, "testdata/regions.c")
	for data, want := range map[string]map[string]int{
		"present": {"cuLaunchKernel": 1, "cuStreamSynchronize": 1},
		"fresh":   {"cuMemcpyHtoDAsync_v2": 1, "cuEventRecord": 1, "cuLaunchKernel": 1, "cuMemcpyDtoHAsync_v2": 1, "cuStreamSynchronize": 1},
	} {
		ours, total := callsPerRegion(t, "lib", program, data)
		theirs, theirTotal := callsPerRegion(t, nvptxLLVM19, program, data)
		t.Logf("%s data: ferry makes %d calls, and LLVM %d: %v", data, total, theirTotal, theirs)
		assert.Equal(t, want, ours)
		assert.LessOrEqual(t, total, theirTotal)
	}
}
