//go:build linux && amd64

package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// everyKind passes no host pointer to a kernel, so it suits GPUs and tools.
const everyKind = "programs/streams/every_kind_runs_in_order.cpp"

// ferryFlags builds a program that includes ferry.h.
func ferryFlags(t *testing.T, more ...string) []string {
	include, err := filepath.Abs("../include")
	require.NoError(t, err)
	return append([]string{"-I" + include, built(t, "lib/libomptarget.so")}, more...)
}

func TestTheTBBExampleVerifiesItselfAsTheManualBuildsIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	examples, err := filepath.Abs("../examples")
	require.NoError(t, err)
	for _, target := range []string{built(t, ""), examples, filepath.Join(examples, "../include")} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, filepath.Base(target))))
	}
	session := regexp.MustCompile("(?s)```sh\n(clang\\+\\+-22 .*?)```\n\n```\n(.*?)```").FindStringSubmatch(readFile(t, "../docs/streams.md"))
	require.NotNil(t, session)
	assert.Equal(t, session[2], shell(t, `cd "$1"; `+session[1], dir))
}

func TestNoTBBWorkerBlocksOnARegion(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/tbb_one_worker.cpp", ferryFlags(t, "-ltbb")...)
	assert.Equal(t, outcome{stdout: "6 right, 0 on another thread\n"}, onFerry(t, nil, program))
}

func TestTheHeaderIsC99AndCxx11AndDeclaresWhatIsExported(t *testing.T) {
	t.Parallel()
	needs(t, "gcc", "clang-22")
	shell(t, `strict="-fsyntax-only -pedantic -Wall -Wextra -Werror"
		gcc $strict -std=c99 -x c include/ferry.h; clang-22 $strict -std=c++11 -x c++ include/ferry.h`)
	var declared []string
	for _, match := range regexp.MustCompile(`(?m)^\w+ \*?(ferry_\w+)\(`).FindAllStringSubmatch(readFile(t, "../include/ferry.h"), -1) {
		declared = append(declared, match[1]+"@FERRY_1.0")
	}
	exported := exportedFunctions(t, built(t, "lib/libomptarget.so"))
	assert.ElementsMatch(t, declared, slices.DeleteFunc(exported, func(name string) bool { return !strings.HasPrefix(name, "ferry") }))
}

func TestStreamsWhoeverRunsThePlainDirectives(t *testing.T) {
	for _, setting := range []string{"FERRY_NOWAIT=libomp", "OMP_CANCELLATION=true", "OMP_TARGET_OFFLOAD=disabled"} {
		t.Run(setting, func(t *testing.T) { eachProgram(t, []string{setting}, []string{"streams"}, "memory_stays_flat.c") })
	}
}

func TestStreamsInALibrary(t *testing.T) {
	t.Parallel()
	const source = "testdata/streams_in_a_library.c"
	library, program := compile(t, source, ferryFlags(t, "-DLIB", "-shared", "-fPIC")...), compileWith(t, "clang-22", source, "-fopenmp")
	onFerry(t, nil, program, library).requireSuccess(t)
	onFerry(t, nil, program, library, "after libomp's start").requireSuccess(t)

	withoutDeviceCode := compileWith(t, "clang-22", source, ferryFlags(t, "-fopenmp", "-DLIB", "-shared", "-fPIC")...)
	onFerry(t, nil, compileWith(t, "clang-22", source, "-fopenmp", withoutDeviceCode, "-Wl,-rpath-link,"+built(t, "lib"))).requireSuccess(t)
}

func TestStreamsOnOtherDrivers(t *testing.T) {
	t.Parallel()
	p := readProgram(t, everyKind)
	p.check(t, onFerry(t, []string{throughLLVM}, p.build(t, compile)...))
	p.check(t, clang(19).onSimulator(t, p))
}

func TestStreamsUnderTheTools(t *testing.T) {
	t.Parallel()
	program := compile(t, everyKind, ferryFlags(t)...)
	assert.Contains(t, ferryTool(t, "check", program).requireSuccess(t).stderr, "findings: 0")
	assert.Contains(t, ferryTool(t, "profile", program).requireSuccess(t).stderr, filepath.Base(everyKind)+":")
	tool := "OMP_TOOL_LIBRARIES=" + compileWith(t, "clang-22", "testdata/tool.c", "-shared", "-fPIC", "-fopenmp")
	assert.Equal(t, 16, strings.Count(onFerry(t, []string{tool}, program).requireSuccess(t).stdout, "deferred update end"))
}

func TestStreamsUnderSanitizers(t *testing.T) {
	t.Parallel()
	known := filepath.Join(t.TempDir(), "leaks")
	require.NoError(t, os.WriteFile(known, []byte("leak:libomp.so\n"), 0o600)) // what it keeps for threads that still run
	env := []string{"LSAN_OPTIONS=print_suppressions=0 suppressions=" + known, "OMP_TOOL=disabled", "TSAN_OPTIONS=ignore_noninstrumented_modules=1"}
	for _, sanitizer := range []string{"address", "thread"} {
		for _, source := range []string{everyKind, "programs/streams/callbacks_may_submit.c"} {
			program := sanitizedProgram(t, sanitizer, source, ferryFlags(t, "-Wno-unused-command-line-argument")...)
			assert.Equal(t, outcome{}, onFerry(t, env, program), "%s under the %s sanitizer", source, sanitizer)
		}
	}
}

func TestMisuseOfStreamsIsNamed(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/stream_misuse.c", ferryFlags(t)...)
	for name, want := range map[string]string{
		"future": "ferry_stream_future: the stream is null", "after-stream": "ferry_stream_after: the stream is null",
		"after-future": "ferry_stream_after: the future is null", "poll": "ferry_future_poll: the future is null",
		"wait": "ferry_future_wait: the future is null", "on-done": "ferry_future_on_done: the future is null",
		"callback": "ferry_future_on_done: the callback is null", "list": "ferry_future_join: the list is null",
		"member": "ferry_future_join: future 1 of the list is null", "destroyed": "a stream that another has destroyed",
		"reduction": "in_reduction cannot go to a stream.*stream_misuse.c", "fork": "ferry_future_wait: a forked child cannot use streams",
	} {
		for _, env := range [][]string{nil, {"FERRY_NOWAIT=libomp"}} {
			result := onFerry(t, env, program, name)
			assert.Equal(t, syscall.SIGABRT, result.status.Signal(), name)
			assert.Regexp(t, want, result.stderr)
		}
	}
	for _, name := range []string{"exit-in-callback", "exit-in-region"} {
		assert.Equal(t, 7, onFerry(t, nil, program, name).status.ExitStatus(), name)
	}
}
