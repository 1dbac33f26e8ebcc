//go:build linux && amd64

package test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests drive LLVM's plugins for GPUs, on the simulators.

// clang 21's own library needs a later C library, and 22's runs its programs.
const onLLVM22 = "FERRY_LLVM_LIBRARY=" + llvm22 + "/libomptarget.so.22.1"

func (v clang) itsLibrary() string {
	return map[clang]string{19: "FERRY_LLVM_LIBRARY=", 21: onLLVM22}[v]
}

func TestProgramsThroughLLVMsCUDAPlugin(t *testing.T) {
	for _, name := range strings.Fields(readFile(t, "gpu/programs")) {
		for _, v := range []clang{19, 21} {
			t.Run(fmt.Sprint(v, "/", name), func(t *testing.T) {
				if name == "gpu/large_team_memory.c" {
					t.Skip("LLVM's plugin does not count a kernel's static shared memory")
				} else if !regexp.MustCompile(`reduction|streams|context|declare_target|depend_chain`).MatchString(name) {
					slow(t)
				}
				t.Parallel()
				p := v.program(t, name)
				result := v.onSimulator(t, p, throughLLVM, v.itsLibrary())
				result.stderr = unloadWithoutContext.ReplaceAllString(result.stderr, "")
				p.check(t, result)
			})
		}
	}
}

// The log has each launch's shape, arguments and environments, and the constructors and destructors in their order.
func TestLLVMAsksTheSameOfAGPUWithFerryAsWithout(t *testing.T) {
	for v, library := range map[clang]string{19: built(t, nvptxLLVM19), 21: llvm22As(t, 21)} {
		t.Run(fmt.Sprint(v), func(t *testing.T) {
			t.Parallel()
			program := v.compileForGPU(t, "testdata/launches.cpp", "-fopenmp-extensions", "-O1")
			requests := func(runtime string, env ...string) string {
				result, log := simulate(t, runtime, env, program)
				require.Empty(t, result.requireSuccess(t).stderr)
				// ferry lists each indirect function a second time, to learn its address.
				return regexp.MustCompile(`(?m)^(calls|  indirect) .*\n|^(  environment \w+ \w+ \w+) \d+`).ReplaceAllString(log, "$2")
			}
			alone := requests(library)
			assert.Contains(t, alone, "buffer on the device")
			assert.Equal(t, alone, requests("lib", throughLLVM, v.itsLibrary()))
		})
	}
}

func TestSmallCopiesReachLLVMMerged(t *testing.T) {
	t.Parallel()
	calls, _ := callsPerRegion(t, "lib", clang(19).compileForGPU(t, "testdata/regions.c"), "fresh", throughLLVM)
	t.Log(calls)
	assert.Equal(t, 1, calls["cuMemcpyHtoDAsync_v2"])
	assert.Equal(t, 1, calls["cuMemcpyDtoHAsync_v2"])
	assert.Zero(t, calls["cuMemAlloc_v2"])
}

func TestImagesThatOnlyLLVMCanLoadNeedNoSetting(t *testing.T) {
	for _, v := range []clang{19, 21} {
		for why, flag := range map[string]string{"ferry has no RPC server": "-DCALLS_HOST", "ferry has no JIT": "-fopenmp-target-jit"} {
			t.Run(fmt.Sprint(v, flag), func(t *testing.T) {
				if v == 19 && flag == "-DCALLS_HOST" {
					t.Skip("19 has its RPC client only in its GPU libc, which no package has")
				}
				t.Parallel()
				program := v.compileForGPU(t, "testdata/rpc.c", flag)
				env := []string{v.itsLibrary(), "SIMULATOR_GPUS=90 90", "LIBOMPTARGET_INFO=16", "PATH=" + built(t, "nvptx/cuda/bin")}
				result, log := simulate(t, "lib", env, program)
				assert.Equal(t, "2 devices\n", result.requireSuccess(t).stdout)
				assert.Contains(t, result.stderr, "through the llvm driver")
				assert.Contains(t, log, "launch __omp_offloading")

				result, _ = simulate(t, "lib", env, built(t, "bin/ferry"), "info", program)
				assert.Regexp(t, `built by clang `+fmt.Sprint(v)+`\.(?s:.*)sm_90 .*nvptx64-nvidia-cuda +llvm +.*`+why+`(?s:.*)1 +Simulated GPU`, result.stdout)

				result, _ = simulate(t, "lib", append(env, "FERRY_DRIVER=native"), program)
				assert.Regexp(t, why+`\), but FERRY_DRIVER=native forbids`, result.stderr)
				assert.Equal(t, syscall.SIGABRT, result.status.Signal())
			})
		}
	}
}

func TestAKernelsCallsToTheHostAreServed(t *testing.T) {
	t.Parallel()
	const source = "testdata/served.c"
	twins := twinsIn(t, hostImage(t, clang(21).compile(t, source, "-DTWIN")))
	want := outcome{stdout: "at once\ndeferred\n17 bytes\n"}
	for _, driver := range []string{"auto", "llvm"} {
		result, _ := simulate(t, "lib", []string{twins, onLLVM22, "FERRY_DRIVER=" + driver}, clang(21).compileForGPU(t, source, "-DCALLS_HOST"))
		assert.Equal(t, want, result, driver)
	}
	result, _ := onAMD(t, []string{twins}, compileForAMD(t, source, "-DCALLS_HOST", gfx90a))
	assert.Equal(t, want, result)
}

func TestOneGPUIsOneDeviceWhoeverLoadsItsImages(t *testing.T) {
	for _, c := range []struct {
		v          clang
		flag, gpus string
	}{{19, "-fopenmp-target-jit", "90 90"}, {21, "-DCALLS_HOST", "90 80 90"}} {
		t.Run(fmt.Sprint(c.v), func(t *testing.T) {
			t.Parallel()
			const source = "testdata/two_loaders.c"
			twins := twinsIn(t, hostImage(t, c.v.compile(t, source, "-DLIB", "-DPROGRAM"))) // one serves both images
			program, library := c.v.compileForGPU(t, source, "-DPROGRAM"), c.v.compileForGPU(t, source, "-shared", "-fPIC", "-DLIB", c.flag)
			env := []string{twins, c.v.itsLibrary(), "SIMULATOR_GPUS=" + c.gpus, "LIBOMPTARGET_INFO=16", "PATH=" + built(t, "nvptx/cuda/bin")}
			result, log := simulate(t, "lib", env, program, library)
			drivers := regexp.MustCompile(`omptarget device (\d) info: .* through the (\w+) driver`).ReplaceAllString(result.requireSuccess(t).stderr, "$1 $2")
			assert.Equal(t, "1 cuda\n1 llvm\n1 llvm\n1 cuda\n", unloadWithoutContext.ReplaceAllString(drivers, ""))
			assert.Equal(t, 2, strings.Count(log, fmt.Sprint("load sm_90 on GPU ", strings.Count(c.gpus, " "))))
		})
	}
}

func TestAnImageWithoutARuntimeGetsOneWarning(t *testing.T) {
	t.Parallel()
	jit := "-fopenmp-target-jit"
	program, library := clang(19).compileForGPU(t, "testdata/opened_later.c", jit), clang(19).compileForGPU(t, "testdata/opened_later.c", jit, "-DLIB", "-shared", "-fPIC")
	result, _ := simulate(t, "lib", []string{"FERRY_LLVM_LIBRARY=/nowhere", "OMP_TARGET_OFFLOAD=default"}, program, library)
	assert.Regexp(t, `^omptarget warning: the image for sm_90 bitcode needs LLVM's runtime .*, so its regions run on the host\n$`, result.requireSuccess(t).stderr)
	result, _ = simulate(t, "lib", []string{"FERRY_LLVM_LIBRARY=/nowhere"}, program, library)
	assert.Regexp(t, `^omptarget error: there is no device: the image for sm_90 bitcode`, result.stderr)
	assert.Equal(t, syscall.SIGABRT, result.status.Signal())
}

func TestACUDALanguageKernelGoesToLLVM(t *testing.T) {
	t.Parallel()
	simulator(t)
	program := compileWith(t, clang(21).folder(t)+"/c++", "testdata/triple_chevrons.cu", "-O2", "-foffload-via-llvm", "--offload-arch=sm_90", "-nogpulib")
	for _, driver := range []string{"auto", "llvm"} {
		result, log := simulate(t, "lib", []string{onLLVM22, "FERRY_DRIVER=" + driver}, program)
		assert.Empty(t, result.requireSuccess(t).stderr)
		assert.Regexp(t, `launch \w+scale\w+ 3,1,1 x 32,1,1 \+ 0: ->2a 7\n`, log)
	}
}

func TestRecordAndReplayGoToLLVM(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/replay.c")
	onFerry(t, []string{throughLLVM}, program).requireSuccess(t)
	assert.Contains(t, onFerry(t, nil, program).stderr, "only LLVM's runtime has this routine: set FERRY_DRIVER=llvm")
}

const gfx90a = "--offload-arch=gfx90a"

func compileForAMD(t *testing.T, source string, flags ...string) string {
	simulator(t)
	// Debian has no libraries of AMD's for kernels, so printf is left undefined.
	return compileWith(t, clang(21).command(t, source), source, append([]string{
		"-O2", "-fopenmp-version=52", "-Xarch_device", "-nogpulib", "-Xoffload-linker", "--unresolved-symbols=ignore-all",
	}, flags...)...)
}

func onAMD(t *testing.T, env []string, args ...string) (_ outcome, log string) {
	require.NoError(t, makeOnce("build/hsa/libhsa-runtime64.so"))
	env = append([]string{onLLVM22, "SIMULATOR_GPUS=gfx90a gfx90a", "LD_LIBRARY_PATH=" + built(t, "lib") + ":" + built(t, "hsa")}, env...)
	return withSimulatorLog(t, env, args...)
}

func TestProgramsThroughLLVMsAMDPlugin(t *testing.T) {
	names := slices.Concat(strings.Fields(readFile(t, "gpu/programs")), programsIn(t, "mapping"), []string{"device/memcpy_rect.c"})
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if strings.HasPrefix(name, "gpu/") && name != "gpu/reduction_and_global.c" && name != "gpu/printf.c" {
			continue // they call CUDA
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := clang(21).program(t, name)
			flags := append([]string{"-fopenmp-version=52"}, p.flags(t)...)
			twins := twinsIn(t, hostImage(t, clang(21).compile(t, p.path, flags...)))
			result, log := onAMD(t, append(p.says("env"), twins), compileForAMD(t, p.path, append(flags, gfx90a)...))
			if p.check(t, result); result.status == 0 {
				assert.True(t, strings.HasSuffix(log, "shut down\n"), log)
			}
		})
	}
}

func TestAnAMDProgramGetsThePluginsAnswer(t *testing.T) {
	t.Parallel()
	program := compileForAMD(t, "testdata/rpc.c", gfx90a)
	result, log := onAMD(t, []string{"SIMULATOR_GPUS=gfx908 gfx90a"}, program)
	assert.Equal(t, outcome{stdout: "1 devices\n"}, result)
	assert.Regexp(t, `^init\nload gfx90a on GPU 1\nlaunch __omp_offloading.*\nshut down\n$`, log)

	result, _ = onAMD(t, []string{"SIMULATOR_GPUS=gfx908"}, program)
	assert.Contains(t, result.stderr, "LLVM's runtime finds none for gfx90a")
	result, _ = onAMD(t, []string{"SIMULATOR_GPUS=gfx908", "OMP_TARGET_OFFLOAD=default"}, program)
	assert.Equal(t, outcome{stdout: "0 devices\n"}, result)

	result, _ = onAMD(t, []string{"OMPI_COMM_WORLD_RANK=3", "OMPI_COMM_WORLD_LOCAL_RANK=3", "LIBOMPTARGET_INFO=16"},
		built(t, "bin/ferry"), "run", "--device-per-rank", program)
	assert.Contains(t, result.requireSuccess(t).stderr, "device 1 info: Launching")
}

func TestInteropObjectsHaveTheVendorsHandles(t *testing.T) {
	t.Parallel()
	result, _ := simulate(t, "lib", []string{throughLLVM, onLLVM22, "SIMULATOR_GPUS=80 90"}, clang(19).compileForGPU(t, "testdata/handles.c"))
	assert.Equal(t, "cuda nvidia 101 stream\ncuda nvidia 101 stream\n", result.requireSuccess(t).stdout)
	result, _ = onAMD(t, []string{"SIMULATOR_GPUS=gfx90a"}, compileForAMD(t, "testdata/handles.c", gfx90a))
	assert.Equal(t, "hsa amd 2 none\nhsa amd 2 none\n", result.requireSuccess(t).stdout, "LLVM 22's plugin gives out no stream")
}

func TestPlatformsMixAndAreNumberedAsByLLVM(t *testing.T) {
	t.Parallel()
	const source = "testdata/every_pair.c"
	twins := twinsIn(t, hostImage(t, clang(21).compile(t, source)))
	program := compileForAMD(t, source, "-fopenmp-targets=amdgcn-amd-amdhsa,x86_64-pc-linux-gnu", "-Xopenmp-target=amdgcn-amd-amdhsa", "-march=gfx90a")
	loads := func(env ...string) string {
		result, log := onAMD(t, append(env, twins), program)
		assert.Empty(t, result.requireSuccess(t).stderr)
		return result.stdout + log
	}
	alone := loads("LD_LIBRARY_PATH=" + llvm22As(t, 21) + ":" + built(t, "hsa"))
	assert.Contains(t, alone, "6 devices")
	assert.Equal(t, alone, loads())
	assert.Equal(t, alone, loads(throughLLVM))
}
