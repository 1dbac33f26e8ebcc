//go:build linux && amd64

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// figure returns the number that a program has printed after "name=".
func (o outcome) figure(t *testing.T, name string) int {
	match := regexp.MustCompile(`\b` + name + `=(-?\d+)`).FindStringSubmatch(o.stdout)
	require.NotNil(t, match, o.stdout)
	number, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return number
}

// footprint runs that program after some shell commands.
func footprint(t *testing.T, setup string, args ...string) outcome {
	return onFerry(t, nil, append([]string{"sh", "-c", setup + ` && exec "$@"`, "sh", compile(t, "testdata/footprint.c")}, args...)...)
}

// Debian's own, as one that comes first in PATH may lack ctypes.
const python = "/usr/bin/python3"

func TestAPythonPoolOffloadsInItsWorkers(t *testing.T) {
	t.Parallel()
	needs(t, python)
	const script = `
import ctypes, multiprocessing, sys
library = ctypes.CDLL(sys.argv[1])
def square(x): return library.square(x)
print(library.device_count())
with multiprocessing.get_context("fork").Pool(3) as pool: print(pool.map(square, range(6), 1))
print(square(9))
`
	result := onFerry(t, nil, python, "-c", script, compile(t, "testdata/square.c", "-shared", "-fPIC"))
	assert.Equal(t, outcome{stdout: "4\n[0, 1, 4, 9, 16, 25]\n81\n"}, result)
}

// These are the figures of docs/compatibility.md.
func TestTheLeastLimitsSuffice(t *testing.T) {
	t.Parallel()
	for _, limits := range []string{"ulimit -v 400000", "ulimit -d 200000", "ulimit -s 64", "ulimit -n 5", "ulimit -s $(ulimit -Hs) && ulimit -v 600000"} {
		assert.Empty(t, footprint(t, limits, "1").requireSuccess(t).stderr, limits)
	}
}

func TestALimitThatIsTooLowIsNamed(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]string{"ulimit -v 150000": "ulimit -v is 150000", "ulimit -d 60000": "ulimit -d is 60000"} {
		result := footprint(t, limit, "1")
		assert.Equal(t, syscall.SIGABRT, result.status.Signal(), limit)
		assert.Contains(t, result.stderr, want)
		assert.NotContains(t, result.stderr, "goroutine")
	}
}

func TestALimitOnThreads(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("the limit counts all of a user's threads, and only root can become a user who has none")
	}
	footprint(t, "true", "1", "1", "9").requireSuccess(t)
	footprint(t, "true", "64", "1", fmt.Sprint(64+mostOwnThreads)).requireSuccess(t)
	assert.Regexp(t, `refused ferry a thread: .*ulimit -u is 2\n`, footprint(t, "true", "1", "1", "2").stderr)
	assert.Regexp(t, `refused ferry a thread with .*ulimit -u is 20\n`, footprint(t, "true", "1", "30", "20").stderr)
}

// Go has three threads that do no work, and one more may wait for timers. While those that work get no core, a free one gets another.
var mostOwnThreads = 6 + runtime.NumCPU()

func TestManyThreadsBringFewOfFerrysAndFewDescriptors(t *testing.T) {
	for _, threads := range []int{64, 2000} {
		result := footprint(t, "true", fmt.Sprint(threads)).requireSuccess(t)
		assert.Less(t, result.figure(t, "MiB"), 80+threads/4, "each thread has 1 MiB of stack in Go, which must stay untouched")
		assert.LessOrEqual(t, result.figure(t, "threads"), 2*mostOwnThreads)
		assert.LessOrEqual(t, result.figure(t, "descriptors"), 4)
	}
}

func TestATimelineSurvivesTheClosingOfItsDescriptor(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "timeline.json")
	onFerry(t, []string{"LIBOMPTARGET_PROFILE=" + path}, compile(t, "testdata/reuses_descriptors.c")).requireSuccess(t)
	timeline := readFile(t, path)
	assert.True(t, json.Valid([]byte(timeline)))
	assert.GreaterOrEqual(t, strings.Count(timeline, "__omp_offloading"), 4000)
}

func TestFerrysThreadsDoNotInheritACore(t *testing.T) {
	t.Parallel()
	if runtime.NumCPU() == 1 {
		t.Skip("with one core, every thread is bound")
	}
	assert.Equal(t, 1, footprint(t, "export OMP_PLACES=threads OMP_PROC_BIND=close", "1", "3").requireSuccess(t).figure(t, "bound"))
}

func TestGosVariablesAreTheProgramsAlone(t *testing.T) {
	t.Parallel()
	env := []string{"GOGC=1", "GOMEMLIMIT=plenty", "GOMAXPROCS=1000", "GODEBUG=gctrace=1,inittrace=1,asyncpreemptoff=0"}
	result := onFerry(t, env, compile(t, "testdata/footprint.c"), "4").requireSuccess(t)
	assert.Empty(t, result.stderr)
	assert.Equal(t, 1, result.figure(t, "GOGC"))
	for _, command := range []string{"run", "check", "profile"} {
		result = execute(t, env, "", built(t, "bin/ferry"), command, "env")
		assert.Subset(t, strings.Fields(result.stdout), env, command)
		assert.NotRegexp(t, `(?m)^(gc|init) `, result.stderr)
	}
}

func TestARegionOnAFiberReadsNoFile(t *testing.T) {
	t.Parallel()
	reads := onFerry(t, nil, compile(t, "testdata/fiber.c")).requireSuccess(t).figure(t, "reads")
	if reads < 0 {
		t.Skip("this kernel does not count a thread's reads")
	}
	assert.Less(t, reads, 10)
}

func TestEveryTechniqueIsInForce(t *testing.T) {
	t.Parallel()
	_, lines, _ := strings.Cut(ferryTool(t, "info").requireSuccess(t).stdout, "glibc or libomp:\n")
	assert.Regexp(t, `^(  .*  yes\n){8}$`, lines)
}

// untestedGo is a version whose runtime the overlay does not fit.
const untestedGo = "go1.27.3"

func TestAnUntestedGoBuildsALibraryThatWorksAndSaysSo(t *testing.T) {
	slow(t)
	t.Parallel()
	prefix, script := t.TempDir(), built(t, "../scripts/build-library")
	library, ferry := filepath.Join(prefix, "lib"), filepath.Join(prefix, "bin", "ferry")
	build := executeWithin(t, coldBuildLimit, []string{"FERRY_GOTOOLCHAIN=" + untestedGo}, "", "sh", "-c", `"$0" "$1" && install -D "$2" "$3"`, script, library, built(t, "bin/ferry"), ferry)
	if strings.Contains(build.stderr, "cannot be had") {
		t.Skip(build.stderr)
	}
	assert.Contains(t, build.requireSuccess(t).stderr, untestedGo+" is untested")
	assert.Regexp(t, `the runtime of `+untestedGo+` is fitted +no: .*\n(  .*  yes\n){7}$`, execute(t, nil, "", ferry, "info").stdout)

	env := []string{"LD_LIBRARY_PATH=" + library}
	onFerry(t, env, compile(t, "testdata/footprint.c"), "8", "3").requireSuccess(t)
	for _, name := range []string{"own_sigsegv_handler", "own_sigprof_handler", "blocked_signal_stays_pending", "last_thread_ends_process", "first_use_during_dlopen"} {
		p := readProgram(t, "programs/process/"+name+".c")
		p.check(t, onFerry(t, append(env, p.says("env")...), p.build(t, compile)...))
	}
	assert.Contains(t, onFerry(t, env, compile(t, "programs/process/fork_before_first_use.c")).stderr, "a forked child cannot offload")
}
