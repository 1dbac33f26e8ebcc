//go:build linux && amd64

package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// eachProgram runs the programs of some folders with more variables. TestPrograms has run them without.
func eachProgram(t *testing.T, env []string, folders []string, but ...string) {
	for _, folder := range folders {
		paths, err := filepath.Glob("programs/" + folder + "/*")
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(but, filepath.Base(path)) }) {
			t.Run(strings.TrimPrefix(path, "programs/"), func(t *testing.T) {
				t.Parallel()
				p := readProgram(t, path)
				p.check(t, onFerry(t, append(p.says("env"), env...), p.build(t, compile)...))
			})
		}
	}
}

// Debian 12 pairs clang 22 with libomp 19.
func TestKernelsAndNowaitBesideLibomp22(t *testing.T) {
	needs(t, "micromamba")
	require.NoError(t, makeOnce("build/libomp22/libomp.so.5"))
	eachProgram(t, []string{"LD_LIBRARY_PATH=" + built(t, "lib") + ":" + built(t, "libomp22")}, []string{"kernels", "nowait", "streams"})
}

func TestKernelsOnThePrivateLibomp(t *testing.T) {
	// That one's reductions within a team have no fixed order.
	eachProgram(t, []string{"FERRY_KERNEL_RUNTIME=libomp"}, []string{"kernels"}, "sums_are_repeatable.c")
}

func TestTheLogSaysWhichRuntimeAnImageHas(t *testing.T) {
	t.Parallel()
	const source, stem = "programs/kernels/every_construct_in_every_place.c", "omptarget device 0 info: Kernels of this image run on "
	log := func(program string, env ...string) string {
		stderr := onFerry(t, append(env, "LIBOMPTARGET_INFO=16"), program).requireSuccess(t).stderr
		assert.Equal(t, 1, strings.Count(stderr, stem))
		line, _, _ := strings.Cut(stderr, "\n")
		return strings.TrimPrefix(line, stem)
	}
	assert.Regexp(t, `^ferry's own runtime: `, log(compile(t, source)))
	assert.Regexp(t, `^a private copy of libomp: FERRY_KERNEL_RUNTIME`, log(compile(t, source), "FERRY_KERNEL_RUNTIME= LibOMP"))
	assert.Regexp(t, `^a private copy of libomp: it calls __kmpc_\w*task`, log(compile(t, source, "-DWITH_TASKS")))

	folder := filepath.Dir(compileWith(t, "clang-22", "testdata/host_library.c", "-fopenmp", "-DLIB", "-shared", "-fPIC"))
	if _, err := os.Stat(folder + "/libcount.so"); err != nil {
		require.NoError(t, os.Link(folder+"/program", folder+"/libcount.so"))
	}
	assert.Regexp(t, `^the host's libomp: it calls count_thread of libcount.so`,
		log(compile(t, "testdata/host_library.c", "-L"+folder, "-Wl,-rpath,"+folder, "-lcount")))
}

func TestASettingGivesNowaitBackToLibomp(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/deferring_threads.c")
	assert.Contains(t, onFerry(t, nil, program).requireSuccess(t).stdout, "ferry-worker")
	for _, setting := range []string{"FERRY_NOWAIT=libomp", "OMP_CANCELLATION=true"} {
		assert.NotContains(t, onFerry(t, []string{setting}, program).requireSuccess(t).stdout, "ferry-worker", setting)
		for _, name := range []string{"nowait/nowait_serial_regions_while_one_runs.c", "threads/nowait_depend_chain.c", "device/async_routines.c"} {
			onFerry(t, []string{setting}, compile(t, "programs/"+name)).requireSuccess(t)
		}
	}
}

func TestALibraryThatIsOpenedLateCanDefer(t *testing.T) {
	t.Parallel()
	library := compile(t, "testdata/late_library.c", "-DLIB", "-shared", "-fPIC")
	program := compileWith(t, "clang-22", "testdata/late_library.c", "-fopenmp")
	onFerry(t, nil, program, library).requireSuccess(t)
	onFerry(t, nil, program, library, "after libomp's start").requireSuccess(t)
}

func TestChainsOnAGPUDoNotEachHoldAThread(t *testing.T) {
	t.Parallel()
	result := clang(19).onSimulator(t, readProgram(t, "testdata/deferring_threads.c")).requireSuccess(t)
	assert.Less(t, strings.Count(result.stdout, "ferry-worker"), 32, "there are 64 chains")
}

func TestDebuggersAndProfilersSeeIntoKernels(t *testing.T) {
	t.Parallel()
	needs(t, "gdb", "perf")
	program := compile(t, "testdata/busy_kernel.c")
	t.Run("gdb", func(t *testing.T) {
		session := onFerry(t, []string{"DEBUGINFOD_URLS=", "OMP_NUM_THREADS=1"}, "gdb", "-nx", "-batch", "-ex", "run crash", "-ex", "backtrace", program)
		if strings.Contains(session.stderr, "ptrace: Operation not permitted") {
			t.Skip("this system does not let gdb trace a process")
		}
		assert.Regexp(t, `(?s)SIGSEGV.*#0 .*busy_function .*busy_kernel.c:6\n.*busy_kernel.c:15\n.*__tgt_target_kernel.* in (main|serve) `, session.stdout, session.stderr)
	})
	t.Run("perf", func(t *testing.T) {
		folder := t.TempDir()
		env, data := []string{"HOME=" + folder, "TMPDIR=" + folder}, folder+"/perf.data"
		if probe := execute(t, env, "", "perf", "record", "-e", "cpu-clock", "-o", data, "true"); probe.status != 0 {
			t.Skip("this system does not let perf record: ", probe.stderr)
		}
		onFerry(t, env, "perf", "record", "-e", "cpu-clock", "-o", data, program).requireSuccess(t)
		assert.Contains(t, execute(t, env, "", "perf", "report", "--stdio", "-i", data).requireSuccess(t).stdout, "busy_function")
	})
}
