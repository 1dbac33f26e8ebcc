//go:build linux && amd64

package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

const regionsForGo = "testdata/for_go.cpp"

func openMPImage(t *testing.T, path string) *ferry.Image {
	image, err := ferry.NewOpenMPImage([]byte(readFile(t, path)))
	require.NoError(t, err)
	return image
}

// runRegions is for a device on which the image has not run yet.
func runRegions(t *testing.T, d *ferry.Device, image *ferry.Image) {
	run := func(name string, args ...ferry.Map) {
		assert.NoError(t, d.Run(t.Context(), ferry.Target(image.Kernel(name), args...)))
	}
	const n = 100_003
	x, y, terms, total := slices.Repeat([]float32{3}, n), slices.Repeat([]float32{1}, n), slices.Repeat([]float64{1}, n), 1.0
	run("saxpy", ferry.Value(n), ferry.Slice(ferry.ToFrom, y), ferry.Value(float32(0.5)), ferry.Slice(ferry.To, x))
	assert.Equal(t, []float32{2.5}, slices.Compact(y))
	run("math::sum", ferry.Value(n), ferry.Pointer(ferry.ToFrom, &total), ferry.Value(-0.25), ferry.Slice(ferry.To, terms))
	assert.InDelta(t, 1-n*0.25, total, 0)

	out := []int32{0, 0}
	for _, name := range []string{"count:33", "count:33", "count:35", "twice<int>"} {
		run(name, ferry.Slice(ferry.ToFrom, out))
	}
	assert.Equal(t, []int32{86, 1}, out)
}

func TestGoRunsTheRegionsOfABinary(t *testing.T) {
	for _, v := range clangs {
		for _, flags := range [][]string{{"-DON_HOST"}, {"-O0"}, {"-g0", "-shared", "-fPIC", "-s"}} {
			t.Run(fmt.Sprint(v, flags), func(t *testing.T) {
				t.Parallel()
				image := openMPImage(t, v.compile(t, regionsForGo, append(flags, "-fopenmp-version=52")...))
				assert.Subset(t, image.Kernels(), strings.Fields("count:33 count:35 five_teams math::sum saxpy shape twice<double> twice<int>"))
				var all sync.WaitGroup
				for _, d := range append(openRuntime(t, nil).Devices(), openRuntime(t, &ferry.Options{Check: io.Discard}).Device(0)) {
					all.Go(func() { runRegions(t, d, image) })
				}
				all.Wait()

				d, out := openRuntime(t, nil).Device(0), []int32{0, 0}
				require.NoError(t, d.Run(t.Context(), ferry.Target(image.Kernel("five_teams"), ferry.Slice(ferry.ToFrom, out))))
				assert.EqualValues(t, 5, out[0])
				for _, size := range [][]int32{{1, 1}, {3, 5}, {1000, 2}} {
					shape := ferry.Target(image.Kernel("shape"), ferry.Slice(ferry.From, out))
					require.NoError(t, d.Submit(t.Context(), shape.Teams(int(size[0])).Threads(int(size[1]))).Wait(t.Context()))
					assert.Equal(t, size, out)
				}
			})
		}
	}
}

// inOwnProcess returns a command that runs the test again, where inherited has the path.
func inOwnProcess(t *testing.T) []string {
	self, err := os.Executable()
	require.NoError(t, err)
	return []string{self, "-test.run=^" + t.Name() + "$"}
}

const inherited = "BINARY_FOR_GO"

func TestGoNeedsNoLibraryOfLLVMsForRegions(t *testing.T) {
	if path := os.Getenv(inherited); path != "" {
		image, d := openMPImage(t, path), openRuntime(t, nil).Device(2)
		runRegions(t, d, image)
		require.NoError(t, d.Run(t.Context(), ferry.Target(image.Kernel("greet"))))
		assert.NotContains(t, readFile(t, "/proc/self/maps"), "libomp")
		return
	}
	t.Parallel()
	result := execute(t, []string{inherited + "=" + clang(22).compile(t, regionsForGo, "-DON_HOST", "-fopenmp-version=52")}, "", inOwnProcess(t)...)
	assert.Equal(t, outcome{stdout: "3 threads on device 2\nPASS\n"}, result)
}

func TestRegionsFromGoShareTheirLoopsAmongCores(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("there is one core")
	} else if path := os.Getenv(inherited); path != "" {
		image, d := openMPImage(t, path), openRuntime(t, nil).Device(0)
		for _, name := range []string{"combined", "distributed"} {
			var arrivals int32
			require.NoError(t, d.Run(t.Context(), ferry.Target(image.Kernel(name), ferry.Pointer(ferry.ToFrom, &arrivals))))
			assert.EqualValues(t, 2, arrivals)
		}
		return
	}
	t.Parallel()
	execute(t, []string{inherited + "=" + clang(22).compile(t, "testdata/for_go_loops.c", "-shared", "-fPIC")}, "", inOwnProcess(t)...).requireSuccess(t)
}

func TestRegionsFromGoGetLibompOrAReason(t *testing.T) {
	t.Parallel()
	d := openRuntime(t, nil).Device(0)
	for macro, refusal := range map[string]string{
		"TASKS": "", "ALLOCATES": "", "LOCKS": "",
		"LINKED": "reaches linked through a pointer that only its own program sets", "OTHER": "the image calls omp_target_is_present",
	} {
		var out int32
		image := openMPImage(t, clang(22).compile(t, "testdata/for_go_libomp.c", "-D"+macro, "-shared", "-fPIC"))
		if err := d.Run(t.Context(), ferry.Target(image.Kernel("work"), ferry.Pointer(ferry.ToFrom, &out))); refusal != "" {
			assert.ErrorContains(t, err, refusal)
		} else if assert.NoError(t, err) {
			assert.EqualValues(t, 7, out, macro)
		}
	}
}

func TestAMistakeInARegionsNameOrArgumentsIsExplained(t *testing.T) {
	for _, v := range clangs {
		t.Run(fmt.Sprint(v), func(t *testing.T) {
			t.Parallel()
			path := v.compile(t, regionsForGo, "-DON_HOST", "-fopenmp-version=52")
			image, d := openMPImage(t, path), openRuntime(t, nil).Device(0)
			saxpy, n, a, x := image.Kernel("saxpy"), ferry.Value(1), ferry.Value(float32(1)), ferry.Slice(ferry.ToFrom, []float32{1})
			const signature = "kernel saxpy(n int32, y address, a float32, x address)"
			for want, op := range map[string]ferry.Op{
				`no kernel "counter"; it has ["count:33" "count:35" "five_teams"`:      ferry.Target(image.Kernel("counter")),
				`"count" is ambiguous: it could be any of ["count:33" "count:35"]`:     ferry.Target(image.Kernel("count")),
				`"twice:26" is ambiguous: it could be any of ["twice<double>" "twice<`: ferry.Target(image.Kernel("twice:26")),
				signature + " takes 4 arguments, and was given 3":                      ferry.Target(saxpy, n, x, a),
				"kernel greet() takes 0 arguments, and was given 1":                    ferry.Target(image.Kernel("greet"), n),
				"argument 0 of " + signature + " is an address":                        ferry.Target(saxpy, x, x, a, x),
				"argument 1 of " + signature + " is a Value of type float32":           ferry.Target(saxpy, n, a, x, x),
				"argument 2 of " + signature + " is a Value of type float64":           ferry.Target(saxpy, n, x, ferry.Value(1.0), x),
			} {
				assert.ErrorContains(t, d.Run(t.Context(), op), want)
			}
			symbol := regexp.MustCompile(`__omp_offloading_\w+_saxpy_l\d+`).FindString(readFile(t, path))
			assert.NoError(t, d.Run(t.Context(), ferry.Target(image.Kernel(symbol), n, x, a, x)))

			other := openRuntime(t, &ferry.Options{Drivers: []devices.Driver{new(fakedevice.Driver)}}).Device(0)
			assert.ErrorContains(t, other.Run(t.Context(), ferry.Target(saxpy, n, x, a, x)), "needs a host or a CUDA device")
		})
	}
}

func TestAFileWithoutUsableRegionsIsRefused(t *testing.T) {
	t.Parallel()
	whole := []byte(readFile(t, clang(22).compile(t, regionsForGo, "-DON_HOST", "-fopenmp-version=52")))
	binary, err := abi.ReadBinary(whole)
	require.NoError(t, err)
	wrapped := binary.Images[0].Wrapped
	for want, file := range map[string]string{
		"its 0 bytes are not an executable": "",
		"its 9 bytes are not an executable": "#!/bin/sh",
		"it has no device code":             string(plainFunctions(t)),
		"it is an object file":              readFile(t, clang(22).compile(t, "testdata/for_go_loops.c", "-c")),
		"has no target region":              readFile(t, clang(22).compile(t, "testdata/twins.c", "-shared", "-fPIC")),
		"flang built it":                    readFile(t, compile(t, "testdata/names.f90", "-fopenmp-version=52", "-L"+built(t, "lib"))),
	} {
		_, err = ferry.NewOpenMPImage([]byte(file))
		assert.ErrorContains(t, err, want)
	}
	for _, file := range [][]byte{whole, wrapped} {
		for size := 4; size < len(file); size += 101 {
			_, err = ferry.NewOpenMPImage(file[:size])
			require.ErrorContains(t, err, "cut short", "%d bytes", size)
		}
	}
	for random := rand.New(rand.NewPCG(1, 2)); random.IntN(500) > 0; {
		damaged := bytes.Clone(wrapped)
		for range 20 {
			damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		}
		if image, err := ferry.NewOpenMPImage(damaged); err == nil {
			assert.NotEmpty(t, image.Kernels())
		}
	}

	image, err := ferry.NewOpenMPImage(wrapped)
	require.NoError(t, err)
	clear(wrapped)
	d := openRuntime(t, nil).Device(0)
	runRegions(t, d, image)
	assert.ErrorContains(t, d.Run(t.Context(), ferry.Target(ferry.NewImage(whole).Kernel("saxpy"))), "NewOpenMPImage")
}

func TestGoRunsRegionsOnTheSimulator(t *testing.T) {
	if path := os.Getenv(inherited); path != "" {
		runRegionsOnGPUs(t, openMPImage(t, path))
		return
	}
	t.Parallel()
	twins := twinsIn(t, hostImage(t, clang(19).compile(t, regionsForGo)))
	program := clang(19).compileForGPU(t, regionsForGo, "--offload-arch=sm_80")
	result, log := simulate(t, "nvptx/usr/lib/llvm-19/lib", []string{inherited + "=" + program, twins, "SIMULATOR_GPUS=86 90 75"}, inOwnProcess(t)...)
	result.requireSuccess(t)
	for _, want := range []string{
		`load sm_80 on GPU 0`, `load sm_90 on GPU 1`, `saxpy_l\d+ 3200,1,1 x 128,1,1 \+ 0: ffffffffffffffff 186a3 `, `counters 0, buffer on the device`,
		`count\w+_l33 1,1,1 x`, `count\w+_l35 1,1,1 x`, `five_teams\w+ 5,1,1 x`, `shape\w+ 7,1,1 x 64,1,1`,
	} {
		assert.Regexp(t, want, log)
	}
	assert.NotRegexp(t, `count\w+ 7,1,1 x`, log)
}

func TestAHostDeviceFindsItsCodeAmongAGPUs(t *testing.T) {
	t.Parallel()
	simulator(t)
	const gpu = "nvptx64-nvidia-cuda"
	both := compileWith(t, clang(19).command(t, regionsForGo), regionsForGo, "-O2", "-fopenmp-targets="+gpu+",x86_64-pc-linux-gnu",
		"-Xopenmp-target="+gpu, "--offload-arch=sm_90")
	binary, err := abi.ReadBinary([]byte(readFile(t, both)))
	require.NoError(t, err)
	require.Len(t, binary.Images, 2)
	runRegions(t, openRuntime(t, nil).Device(0), openMPImage(t, both))

	_, err = ferry.NewOpenMPImage([]byte(readFile(t, clang(19).compileForGPU(t, regionsForGo, "-fopenmp-target-jit"))))
	assert.ErrorContains(t, err, "bitcode, and ferry has no JIT")
}

func runRegionsOnGPUs(t *testing.T, image *ferry.Image) {
	drivers, err := cuda.Drivers()
	require.NoError(t, err)
	rt := openRuntime(t, &ferry.Options{Drivers: append(drivers, host.New(0))})
	runRegions(t, rt.Device(0), image)
	runRegions(t, rt.Device(1), image)
	passHandlesAround(t, rt, image)
	target := func(name string) ferry.Op {
		return ferry.Target(image.Kernel(name), ferry.Slice(ferry.ToFrom, []int32{0, 0}))
	}
	for _, op := range []ferry.Op{target("five_teams"), target("shape").Teams(7).Threads(64), target("count:35").Teams(7)} {
		require.NoError(t, rt.Device(0).Run(t.Context(), op))
	}
	assert.ErrorContains(t, rt.Device(0).Run(t.Context(), target("saxpy")), "takes 4 arguments, and was given 1")
	assert.ErrorContains(t, rt.Device(2).Run(t.Context(), target("shape")), "and Simulated GPU is sm_75")
	assert.Regexp(t, `host device 0 can run none of the code for \[sm_.0 sm_.0\]: it needs x86-64 code`, rt.Device(3).Run(t.Context(), target("shape")))
}

// passHandlesAround takes registered data through two GPUs, a third that cannot run the kernel, and a host device.
func passHandlesAround(t *testing.T, rt *ferry.Runtime, image *ferry.Image) {
	const n = 100_003
	x, y := slices.Repeat([]float32{3}, n), slices.Repeat([]float32{1}, n)
	inX, errX := ferry.Register(rt, x)
	inY, errY := ferry.Register(rt, y)
	require.NoError(t, errors.Join(errX, errY))
	saxpy := ferry.Target(image.Kernel("saxpy"), ferry.Value(n), inY.ReadWrite(), ferry.Value(float32(2)), inX.Read())
	negate := ferry.Target(ferry.Func("negate", func(team *ferry.Team) error {
		for i, value := range ferry.Arg[[]float32](team, 0) {
			ferry.Arg[[]float32](team, 0)[i] = -value
		}
		return nil
	}), inY.ReadWrite())
	rt.Device(0).Submit(t.Context(), saxpy)
	rt.Device(1).Submit(t.Context(), saxpy)
	rt.Submit(t.Context(), negate)
	rt.Device(2).Submit(t.Context(), ferry.Prefetch(inX, inY))
	rt.Submit(t.Context(), saxpy)
	require.NoError(t, rt.Run(t.Context(), ferry.Unregister(inX, inY)))
	assert.Equal(t, []float32{-7}, slices.Compact(y))
	assert.EqualValues(t, 4*n, rt.Device(1).Stats().PeerBytes)
}
