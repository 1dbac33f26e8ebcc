//go:build linux && amd64

package test

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const nvptxLLVM = "nvptx/usr/lib/llvm-19/lib"

// simulator returns the folder of the simulated libcuda.
func simulator(t *testing.T) string {
	needs(t, "micromamba", "clang-19")
	require.NoError(t, makeOnce("build/simulator/libcuda.so.1"))
	return built(t, "simulator")
}

func compileForGPU(t *testing.T, source string, flags ...string) string {
	simulator(t)
	script, err := filepath.Abs("../scripts/clang-nvptx")
	require.NoError(t, err)
	return compileWith(t, script, source, append([]string{"--offload-arch=sm_90"}, flags...)...)
}

// simulate runs a command on the runtime in a folder under build, and returns the simulator's log too.
func simulate(t *testing.T, runtime string, env []string, args ...string) (_ outcome, log string) {
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	result := onFerry(t, append(env, "SIMULATOR_LOG="+path, "LD_LIBRARY_PATH="+built(t, runtime)+":"+simulator(t)), args...)
	return result, readFile(t, path)
}

func twinsIn(t *testing.T, twin []byte) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "any.so"), twin, 0o600))
	return "SIMULATOR_TWINS=" + dir
}

// hostImage returns the device code of a program that was built for x86-64.
func hostImage(t *testing.T, program string) []byte {
	file, err := elf.Open(program)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	wrapped, err := file.Section(".llvm.offloading").Data()
	require.NoError(t, err)
	start := bytes.Index(wrapped, []byte(elf.ELFMAG))
	require.Positive(t, start)
	return wrapped[start:]
}

func TestTheCUDADriverAndItsExampleOnTheSimulator(t *testing.T) {
	t.Parallel()
	simulator(t)
	dir := t.TempDir()
	for _, command := range [][]string{
		{"go", "test", "-race", "-c", "-o", dir + "/contract", "../devices/cuda"},
		{"go", "build", "-race", "-o", dir + "/example", "../examples/gpu"},
		{built(t, "nvptx/cuda/bin/ptxas"), "-arch=sm_90", "-o", dir + "/cubin", "../examples/gpu/saxpy.ptx"},
		{built(t, "nvptx/cuda/bin/ptxas"), "-arch=sm_90", "-o", dir + "/cubin", "../devices/cuda/testdata/kernels.ptx"},
	} {
		output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	twins := twinsIn(t, []byte(readFile(t, compileWith(t, "clang-22", "testdata/twins.c", "-shared", "-fPIC"))))
	env := []string{twins, "SIMULATOR_GPUS=90 90", "SIMULATOR_MEMORY=1024", "FERRY_TEST_CUBIN=" + dir + "/cubin"}

	result, _ := simulate(t, "lib", env, dir+"/contract", "-test.v")
	assert.NotContains(t, result.requireSuccess(t).stdout, "SKIP")
	assert.Empty(t, result.stderr)
	result, _ = simulate(t, "lib", env, dir+"/example")
	assert.Equal(t, outcome{stdout: strings.Repeat("Simulated GPU: the result is right\n", 2)}, result)
}

func TestProgramsOnTheSimulator(t *testing.T) {
	for name := range strings.FieldsSeq(readFile(t, "gpu/programs") + "device/memcpy_rect.c") {
		t.Run(name, func(t *testing.T) {
			if !regexp.MustCompile(`gpu/|declare_target|nested_mappers|depend_chain|rect`).MatchString(name) {
				slow(t)
			}
			t.Parallel()
			p := readProgram(t, "programs/"+name)
			twins := twinsIn(t, hostImage(t, compile19(t, p.path, p.flags(t)...)))
			result, _ := simulate(t, "lib", append(p.says("env"), twins, "SIMULATOR_GPUS=90 90"), compileForGPU(t, p.path, p.flags(t)...))
			p.check(t, result)
		})
	}
}

var callCounts = regexp.MustCompile(`(?m)^calls (\w+) (\d+)\n`)

func TestLaunchesAreThoseOfLLVM(t *testing.T) {
	t.Parallel()
	program := compileForGPU(t, "testdata/launches.cpp", "-fopenmp-extensions")
	for _, env := range [][]string{
		nil,
		{"OMP_NUM_TEAMS=5", "OMP_TEAMS_THREAD_LIMIT=96", "LIBOMPTARGET_STACK_SIZE=4096", "LIBOMPTARGET_HEAP_SIZE=65536"},
		{"SIMULATOR_GPUS=90 90", "OMP_DEFAULT_DEVICE=1", "LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT=64",
			"LIBOMPTARGET_SHARED_MEMORY_SIZE=256", "LIBOMPTARGET_DEVICE_RTL_DEBUG=1"},
	} {
		var logs []string
		for _, runtime := range []string{nvptxLLVM, "lib"} {
			result, log := simulate(t, runtime, env, program)
			require.Empty(t, result.requireSuccess(t).stderr)
			logs = append(logs, callCounts.ReplaceAllString(log, ""))
		}
		assert.Equal(t, logs[0], logs[1], env)
		for _, part := range []string{"nvptx$device$init", "nvptx$device$fini", "buffer on the device", "indirect +", "->b0009"} {
			assert.Contains(t, logs[1], part)
		}
	}
}

// callsPerRegion leaves out the calls that only read or set the thread's context.
func callsPerRegion(t *testing.T, runtime, program, data string) (calls map[string]int, total int) {
	calls = map[string]int{}
	for regions, sign := range map[int]int{100: -1, 200: 1} {
		result, log := simulate(t, runtime, nil, program, data, strconv.Itoa(regions))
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
	program := compileForGPU(t, "testdata/regions.c")
	for data, want := range map[string]map[string]int{
		"present": {"cuLaunchKernel": 1, "cuStreamSynchronize": 1},
		"fresh":   {"cuMemcpyHtoDAsync_v2": 1, "cuEventRecord": 1, "cuLaunchKernel": 1, "cuMemcpyDtoHAsync_v2": 1, "cuStreamSynchronize": 1},
	} {
		ours, total := callsPerRegion(t, "lib", program, data)
		theirs, theirTotal := callsPerRegion(t, nvptxLLVM, program, data)
		t.Logf("%s data: ferry makes %d calls, and LLVM %d: %v", data, total, theirTotal, theirs)
		assert.Equal(t, want, ours)
		assert.LessOrEqual(t, total, theirTotal)
	}
}

func TestEachGPUGetsTheImageThatFitsItBest(t *testing.T) {
	t.Parallel()
	program := compileForGPU(t, "testdata/regions.c", "--offload-arch=sm_80,sm_86")
	for device, want := range []string{"sm_80 on GPU 1", "sm_86 on GPU 2", "sm_90 on GPU 3"} {
		gpus := []string{"SIMULATOR_GPUS=75 80 89 90"}
		_, log := simulate(t, "lib", append(gpus, "OMP_DEFAULT_DEVICE="+strconv.Itoa(device)), program, "fresh", "1")
		assert.Contains(t, log, "load "+want)
	}
}

func TestAProgramWithoutItsDeviceIsToldWhy(t *testing.T) {
	t.Parallel()
	program := compileForGPU(t, "testdata/regions.c")
	for want, env := range map[string]string{
		"an image is for sm_90, and Simulated GPU is sm_80": "SIMULATOR_GPUS=80",
		"cuInit: CUDA_ERROR_NO_DEVICE":                      "SIMULATOR_GPUS=",
		"allocate at .* CUDA_ERROR_OUT_OF_MEMORY":           "SIMULATOR_MEMORY=1",
	} {
		result, _ := simulate(t, "lib", []string{env}, program, "fresh", "1")
		assert.Regexp(t, want, result.stderr)
	}
	result, _ := simulate(t, "lib", nil, compileForGPU(t, "testdata/regions.c", "-fopenmp-target-jit"), "fresh", "1")
	assert.Contains(t, result.stderr, "ferry has no JIT")
	result, _ = simulate(t, "lib", nil, compileForGPU(t, "testdata/rpc.c"))
	assert.Contains(t, result.stderr, "ferry has no RPC server")

	result, _ = simulate(t, "lib", nil, built(t, "bin/ferry"), "info")
	assert.Regexp(t, `0 +Simulated GPU +sm_90 +UID GPU-`, result.stdout)
}
