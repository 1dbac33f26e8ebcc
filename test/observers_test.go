//go:build linux && amd64

package test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func joinLines(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ") }

func TestAToolHearsOfEveryOperationInOrder(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/observed.c")
	tool := "OMP_TOOL_LIBRARIES=" + compileWith(t, "clang-22", "testdata/tool.c", "-shared", "-fPIC", "-fopenmp")

	assert.Equal(t, "target_map refused; device_unload refused; "+
		"initialize 0 generic-64bit; initialize 1 generic-64bit; initialize 2 generic-64bit; initialize 3 generic-64bit; "+
		"load 0 ELF; enter begin 0; alloc 8 4>0; to 8 4>0; enter end 0; "+
		"target begin 0; alloc 16 4>0; to 16 4>0; submit 2; from 16 0>4; delete 16 0>-1; target end 0; "+
		"deferred update begin 0; from 8 0>4; deferred update end 0; "+
		"load 1 ELF; alloc 4 4>1; to 4 4>1; delete 4 1>-1; "+
		"finalize 0; finalize 1; finalize 2; finalize 3",
		joinLines(onFerry(t, []string{tool}, program).requireSuccess(t).stdout))

	assert.Equal(t, "enter begin [20]; alloc 8 [20]; to 8 [20]; enter end [20]; "+
		"target begin [10]; alloc 16 [10]; to 16 [10]; submit begin [10]; submit end [10]; from 16 [10]; delete 16 [10]; target end [10]; "+
		"deferred update begin [120]; from 8 [120]; deferred update end [120]; alloc 4 [0]; to 4 [0]; delete 4 [0]",
		joinLines(onFerry(t, []string{tool, "EMI=1"}, program).requireSuccess(t).stdout))
}

func TestAToolMayCallTheRuntimeWhenItHearsOfAnImage(t *testing.T) {
	t.Parallel()
	tool := "OMP_TOOL_LIBRARIES=" + compileWith(t, "clang-22", "testdata/reentrant_tool.c", "-shared", "-fPIC", "-fopenmp")
	const source = "testdata/opened_later.c"
	result := onFerry(t, []string{tool}, compile(t, source), compile(t, source, "-DLIB", "-shared", "-fPIC")).requireSuccess(t)
	assert.Equal(t, "present:load 0: served; load 0: served;  1", joinLines(result.stdout))
}

func TestEachBitOfTheInfoMaskLogsItsOwnLines(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/observed.c")
	patterns := map[string]string{
		"1":    `Entering OpenMP kernel at \S*observed.c:7:1 with 3 arguments:\n.*: tofrom\(a\)\[16\]\n`,
		"2":    `Mapping exists with HstPtrBegin=0x[0-9a-f]{16}, TgtPtrBegin=0x[0-9a-f]{16}, Size=8, DynRefCount=2 \(incremented\), HoldRefCount=0, Name=b\n`,
		"4":    `pointer mappings after block at \S*observed.c:7:1:\n.*Host Ptr.*\n(.* a\n)?.* 8 +2 +0 +b\n`,
		"8":    `(?s)Creating new map entry with HstPtrBase=.*Size=16, DynRefCount=1, HoldRefCount=0, Name=a\n.*Removing map entry with .*Name=a\n`,
		"0x10": `Launching kernel __omp_offloading_\w+_main_l7 with \[2,1,1\] blocks`,
		"\t32": `(?s)Copying data from host to device, HstPtr=.*Size=16, Name=a\n.*Copying data from device to host, `,
		"064":  `omptarget device 0 info: variable absent does not have a valid device counterpart\n`,
	}
	everything := onFerry(t, []string{"LIBOMPTARGET_INFO=-1"}, program).requireSuccess(t).stderr
	for mask, pattern := range patterns {
		assert.Regexp(t, pattern, everything)
		log := onFerry(t, []string{"LIBOMPTARGET_INFO=" + mask}, program).requireSuccess(t).stderr
		for other, pattern := range patterns {
			assert.Equal(t, other == mask, regexp.MustCompile(pattern).MatchString(log), "mask %s, lines of %s:\n%s", mask, other, log)
		}
	}
	assert.Contains(t, onFerry(t, []string{"LIBOMPTARGET_INFO=all"}, program).requireSuccess(t).stderr, `LIBOMPTARGET_INFO="all" is ignored`)
}

func traced(t *testing.T, trial string, env ...string) string {
	output := onFerry(t, env, compile(t, "testdata/traced.c", "-O2", "-rdynamic", "-D_GNU_SOURCE"), trial).requireSuccess(t).stdout
	output, isWhole := strings.CutSuffix(output, "finalize with 0 buffers out\n")
	assert.True(t, isWhole, output)
	return joinLines(output)
}

func TestATraceHasARecordOfEachOperationWithTheToolsOwnNumbers(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "0 type 33 [101] kind 1 end 1 on 0 task 7; 0 type 34 [101] op 1 [201] 16 4>0; 0 type 34 [101] op 2 [202] 16 4>0; "+
		"0 type 35 [101] kernel [300] 2; 0 type 34 [101] op 3 [203] 16 0>4; 0 type 34 [101] op 4 [204] 16 0>-1; "+
		"0 type 33 [101] kind 1 end 2 on 0 task 7; 0 type 34 [0] op 1 [201] 5 4>0; 0 type 34 [0] op 4 [204] 5 0>-1", traced(t, "records"))
	assert.Contains(t, traced(t, "records", "PLAIN=1"), "0 type 8 [1] kind 1 end 1 on 0 task 7; 0 type 9 [1] op 1 [3] 16 4>0; ")
}

func TestAToolStartsPausesFlushesAndStopsATrace(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "0 type 10 [101] kernel [300] 1; 0 type 10 [104] kernel [300] 2; flushed; 0 type 35 [106] kernel [300] 3; stopped; "+
		"1 type 33 [112] kind 1 end 1 on 1 task 7; 1 type 35 [112] kernel [300] 4; 1 type 33 [112] kind 1 end 2 on 1 task 7", traced(t, "control"))
}

func TestTheRecordsOfThreadsDoNotMix(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "2000 kernels", traced(t, "threads"))
}

func TestAToolLearnsWhichTaskMetADeferredDirective(t *testing.T) {
	t.Parallel()
	for _, helpers := range []string{"LIBOMP_USE_HIDDEN_HELPER_TASK=1", "LIBOMP_USE_HIDDEN_HELPER_TASK=0"} {
		assert.Equal(t, "kind 10 met by 10 in 20; upload in 20; kind 9 met by 10 in 30; kind 11 met by 7 in 40; upload in 50; kind 1 met by 7 in 0",
			traced(t, "defer", helpers))
	}
}

func TestAStackUnwindsFromACallbackToMain(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "initialize main; load main; alloc main; target main; alloc main; submit main; alloc main", traced(t, "unwind"))
}
