//go:build linux && amd64

package test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// simulator returns the folder of the simulated libcuda.
func simulator(t *testing.T) string {
	needs(t, "micromamba", "clang-19")
	require.NoError(t, makeOnce("build/simulator/libcuda.so.1"))
	return built(t, "simulator")
}

func (v clang) compileForGPU(t *testing.T, source string, flags ...string) string {
	simulator(t)
	return compileWith(t, v.command(t, source), source, append([]string{"-O2", "-fopenmp-version=52", "--offload-arch=sm_90"}, flags...)...)
}

// onSimulator builds a program for a GPU and for its twins, and runs it on two GPUs.
func (v clang) onSimulator(t *testing.T, p program, env ...string) outcome {
	flags := append([]string{"-fopenmp-version=52"}, p.flags(t)...)
	twins := twinsIn(t, hostImage(t, v.compile(t, p.path, flags...)))
	result, _ := simulate(t, "lib", slices.Concat(p.says("env"), env, []string{twins, "SIMULATOR_GPUS=90 90"}),
		built(t, "bin/ferry"), "run", v.compileForGPU(t, p.path, flags...))
	return result
}

// simulate runs a command on the runtime in a folder, which may be relative to build, and returns the simulator's log too.
func simulate(t *testing.T, runtime string, env []string, args ...string) (_ outcome, log string) {
	if !filepath.IsAbs(runtime) {
		runtime = built(t, runtime)
	}
	return withSimulatorLog(t, append(env, "LD_LIBRARY_PATH="+runtime+":"+simulator(t)), args...)
}

func withSimulatorLog(t *testing.T, env []string, args ...string) (_ outcome, log string) {
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	result := onFerry(t, append(env, "SIMULATOR_LOG="+path), args...)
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
	for _, fault := range []string{"226", "721"} {
		result, _ = simulate(t, "lib", append(env, "SIMULATOR_FAULT="+fault), dir+"/contract", "-test.run=TestAFault")
		result.requireSuccess(t)
	}
	result, _ = simulate(t, "lib", env, dir+"/example")
	assert.Equal(t, outcome{stdout: strings.Repeat("Simulated GPU: the result is right\n", 2)}, result)
}

// The host cannot touch the simulator's memory, so a runtime that follows a device address crashes.
func TestProgramsOnTheSimulator(t *testing.T) {
	names := slices.Concat(strings.Fields(readFile(t, "gpu/programs")), programsIn(t, "mapping"), []string{"device/memcpy_rect.c"})
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		for _, v := range []clang{19, 21} {
			t.Run(fmt.Sprint(v, "/", name), func(t *testing.T) {
				if !regexp.MustCompile(`gpu/|declare_target|nested_mappers|depend_chain|rect|use_device_addr_`).MatchString(name) {
					slow(t)
				}
				t.Parallel()
				p := v.program(t, name)
				p.check(t, v.onSimulator(t, p))
			})
		}
	}
}

func TestTheThresholdSaysWhichFreedBlocksAreKept(t *testing.T) {
	t.Parallel()
	p := readProgram(t, "testdata/kept.c")
	for threshold, want := range map[string]string{"": "small medium", "0": "", "8192": "small", "1000000000": "small medium large"} {
		result := clang(19).onSimulator(t, p, "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD="+threshold)
		assert.Equal(t, want, strings.TrimSpace(result.requireSuccess(t).stdout), threshold)
	}
	for _, name := range []string{"mapping/overaligned_types.c", "mapping/nested_mappers.c"} {
		p = clang(19).program(t, name)
		p.check(t, clang(19).onSimulator(t, p, "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD=0"))
	}
}

func TestAContextIsMadeWithoutTheLoadersLock(t *testing.T) {
	t.Parallel()
	clang(19).onSimulator(t, readProgram(t, "programs/gpu/reduction_and_global.c"), "SIMULATOR_DLOPEN=1").requireSuccess(t)
}

func TestALibraryThatIsOpenedLaterLoadsOnAGPUInUse(t *testing.T) {
	t.Parallel()
	const source = "testdata/opened_later.c"
	good := clang(19).compileForGPU(t, source, "-DLIB", "-shared", "-fPIC")
	refused := clang(19).compileForGPU(t, "testdata/rpc.c", "-DCALLS_HOST", "-shared", "-fPIC")
	result, log := simulate(t, "lib", []string{"FERRY_DRIVER=native"}, clang(19).compileForGPU(t, source), refused, good)
	assert.Equal(t, "present: 0 1\n", result.requireSuccess(t).stdout)
	assert.Regexp(t, `^omptarget warning: the image for sm_90 .*no RPC server.*so no device has it\n$`, result.stderr)
	assert.Equal(t, 2, strings.Count(log, "load sm_90"))
}

// CUDA 13 writes version 8 of its ELF ABI, in which no flag marks a target such as sm_100a.
func TestImagesOfCUDA13(t *testing.T) {
	slow(t)
	t.Parallel()
	require.NoError(t, makeOnce("build/cuda13/complete"))
	for _, c := range []struct{ target, gpu, want string }{
		{"sm_90", "90", "load sm_90"}, {"sm_100", "103", "load sm_100"}, {"sm_100a", "100", "load sm_100"},
		{"sm_100a", "103", "an image is for sm_100a, and Simulated GPU is sm_103"},
	} {
		program := clang(21).compileForGPU(t, "testdata/regions.c",
			"--no-offload-arch=sm_90", "--offload-arch="+c.target, "--cuda-path="+built(t, "cuda13"))
		result, log := simulate(t, "lib", []string{"SIMULATOR_GPUS=" + c.gpu}, program, "fresh", "1")
		assert.Contains(t, log+result.stderr, c.want)
		assert.Equal(t, strings.HasPrefix(c.want, "load"), result.status == 0, result.stderr)
	}
}

func TestAnImageThatOnlyDefinesTheRPCClientStaysWithFerry(t *testing.T) {
	t.Parallel()
	for _, v := range []clang{19, 21} {
		t.Run(fmt.Sprint(v), func(t *testing.T) {
			result, _ := simulate(t, "lib", []string{"FERRY_DRIVER=native"}, v.compileForGPU(t, "testdata/regions.c", "-g", "-nogpulibc"), "fresh", "1")
			assert.Empty(t, result.requireSuccess(t).stderr)
		})
	}
}

func TestEachGPUGetsTheImageThatFitsItBest(t *testing.T) {
	t.Parallel()
	program := clang(19).compileForGPU(t, "testdata/regions.c", "--offload-arch=sm_80,sm_86")
	for device, want := range []string{"sm_80 on GPU 1", "sm_86 on GPU 2", "sm_90 on GPU 3"} {
		gpus := []string{"SIMULATOR_GPUS=75 80 89 90"}
		_, log := simulate(t, "lib", append(gpus, "OMP_DEFAULT_DEVICE="+strconv.Itoa(device)), program, "fresh", "1")
		assert.Contains(t, log, "load "+want)
	}
}

func TestAProgramWithoutItsDeviceIsToldWhy(t *testing.T) {
	t.Parallel()
	program := clang(19).compileForGPU(t, "testdata/regions.c")
	for want, env := range map[string]string{
		"an image is for sm_90, and Simulated GPU is sm_80": "SIMULATOR_GPUS=80",
		"cuInit: CUDA_ERROR_NO_DEVICE":                      "SIMULATOR_GPUS=",
		"allocate at .* CUDA_ERROR_OUT_OF_MEMORY":           "SIMULATOR_MEMORY=1",
	} {
		result, _ := simulate(t, "lib", []string{env}, program, "fresh", "1")
		assert.Regexp(t, want, result.stderr)
	}
	result, _ := simulate(t, "lib", nil, built(t, "bin/ferry"), "info")
	assert.Regexp(t, `0 +Simulated GPU +sm_90 +UID GPU-`, result.stdout)
}
