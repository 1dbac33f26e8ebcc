//go:build linux && amd64

package test

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type traceEvent struct {
	Ph, Name, Cat string
	Pid, Tid      int
	Ts, Dur       float64
	Args          struct{ Unfinished bool }
}

// readTimeline checks what viewers need: that the slices of each track do not overlap.
func readTimeline(t *testing.T, path string) (events []traceEvent) {
	require.NoError(t, json.Unmarshal([]byte(readFile(t, path)), &events))
	slices.SortStableFunc(events, func(a, b traceEvent) int { return cmp.Or(cmp.Compare(a.Ts, b.Ts), cmp.Compare(b.Dur, a.Dur)) })
	ends := map[[2]int]float64{}
	for _, e := range events {
		if track := [2]int{e.Pid, e.Tid}; e.Dur > 0 {
			require.GreaterOrEqual(t, e.Ts+0.0005, ends[track], "%+v", e)
			ends[track] = e.Ts + e.Dur
		}
	}
	return events
}

func TestProfileNamesTheNeedlessUploads(t *testing.T) {
	t.Parallel()
	program, timeline := compile(t, "testdata/mistakes.c", "-O0"), filepath.Join(t.TempDir(), "time line.json")
	page := ferryTool(t, "profile", "--timeline", timeline, program, "redundant").requireSuccess(t).stderr
	assert.Regexp(t, `duplicate upload of field\S* .* 199 .*mistakes.c:21\n`, page)
	assert.Regexp(t, `repeated allocation of field\S* .* 199 `, page)
	assert.NotContains(t, page, "duplicate upload of sum")
	assert.NotRegexp(t, `(duplicate|unused|round|repeated) \w+ of field`, ferryTool(t, "profile", program, "redundant", "fixed").requireSuccess(t).stderr)
	assert.Regexp(t, `unused upload of field.*mistakes.c:52`, ferryTool(t, "profile", program, "leak", "fixed").stderr)

	counts := map[string]int{}
	for _, e := range readTimeline(t, timeline) {
		counts[e.Ph+" "+strings.Fields(e.Name)[0]]++
	}
	assert.Equal(t, map[string]int{
		"M process_name": 1, "M thread_name": 2, "X target": 200, "X kernel": 200, "X allocate": 400, "X upload": 400, "X download": 200, "X free": 400,
		"X load": 1,
	}, counts)
}

func TestAProfileSurvivesAnAbort(t *testing.T) {
	t.Parallel()
	result := ferryTool(t, "profile", compile(t, "testdata/subtle.c"), "abort")
	assert.Equal(t, 134, result.status.ExitStatus())
	assert.Regexp(t, `update .* 1 .*subtle.c:45`, result.stderr)
	assert.NotContains(t, result.stderr, "without warning")
}

func TestAProfileBeginsWithWhetherToCareAndHasCallPaths(t *testing.T) {
	t.Parallel()
	program, dir := compile(t, "testdata/paths.c"), t.TempDir()
	text := ferryTool(t, "profile", "--json", dir+"/run.json", "--html", dir+"/run.html", program).requireSuccess(t).stderr
	assert.Regexp(t, `^ferry profile: 51 directives, \S+ \S+ elapsed. Removing the waste would save up to .*%\)\.\n\nElapsed .*\n  kernels .*\n  transfers .* 102 MiB\n  runtime `, text)
	assert.Regexp(t, `duplicate upload of field.* 49 .*paths.c:8\n +called from solve paths.c:13 < main paths.c:17\n`, text)
	assert.Regexp(t, `target sum_up:8 .* 1 .*paths.c:8\n +called from main paths.c:18\n`, text)
	assert.Contains(t, text, "judged by a sample")
	assert.NotContains(t, text, "summed")
	assert.NotContains(t, ferryTool(t, "profile", "--exact", program).requireSuccess(t).stderr, "sample")

	page := readFile(t, dir+"/run.html")
	assert.Regexp(t, `(?s)51 directives.*<svg.*duplicate upload of field.*<li>solve`, page)
	ferryTool(t, "report", "--html", dir+"/again.html", dir+"/run.json").requireSuccess(t)
	assert.Equal(t, page, readFile(t, dir+"/again.html"))
	assert.Contains(t, ferryTool(t, "profile", "--html", "/no/such/folder", program).stderr, "no such file")
}

// checkFamily is for testdata/family.c, whose parent offloads after its first child, and then again beside two more.
func checkFamily(t *testing.T, path string, parentsKernels int) []traceEvent {
	events, kernels, order := readTimeline(t, path), map[int]int{}, []int{}
	for _, e := range events {
		if e.Cat == "kernel" {
			kernels[e.Pid]++
			order = append(order, e.Pid)
		}
	}
	if parentsKernels > 0 {
		require.Equal(t, []int{500, 500, 500, parentsKernels}, slices.Sorted(maps.Values(kernels)))
		assert.Len(t, slices.Compact(order[:1000]), 2, "the processes must share a time base")
	}
	assert.GreaterOrEqual(t, len(kernels), 3)
	return events
}

func TestATimelineHasEveryProcessHoweverItEnds(t *testing.T) {
	t.Parallel()
	program, path := compile(t, "testdata/family.c"), filepath.Join(t.TempDir(), "timeline.json")
	for range 2 { // the second run replaces the first
		onFerry(t, []string{"LIBOMPTARGET_PROFILE=timeline.json"}, "env", "-C", filepath.Dir(path), program).requireSuccess(t)
		checkFamily(t, path, 1000)
	}
	assert.Contains(t, ferryTool(t, "profile", "--timeline", path, program, "crash").stderr, "2501 directives, 4 processes")
	events := checkFamily(t, path, 1001)
	assert.True(t, events[len(events)-1].Args.Unfinished)

	onFerry(t, []string{"LIBOMPTARGET_PROFILE=" + path}, program, "kill")
	checkFamily(t, path, 0)

	ferryTool(t, "profile", "--timeline", path, "sh", "-c", `"$0" child; "$0" child; "$0" child`, program).requireSuccess(t)
	checkFamily(t, path, 0)

	piped := onFerry(t, []string{"LIBOMPTARGET_PROFILE=/dev/stdout"}, program, "child").requireSuccess(t).stdout
	assert.True(t, json.Valid([]byte(piped)))
	assert.Contains(t, onFerry(t, []string{"LIBOMPTARGET_PROFILE=/no/such/folder"}, program, "child").requireSuccess(t).stderr, "is ignored: open /no/such/folder")
}

func TestARunJoinsATimelineThatAnotherStillHas(t *testing.T) {
	t.Parallel()
	program, path := compile(t, "testdata/family.c"), filepath.Join(t.TempDir(), "timeline.json")
	onFerry(t, []string{"LIBOMPTARGET_PROFILE=" + path}, program, "stranger").requireSuccess(t)
	checkFamily(t, path, 1000)
}

func TestATimelineSurvivesSetuid(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("only root can become another user")
	}
	// The children must be able to load the library, and not to open the timeline.
	public, path := t.TempDir(), filepath.Join(t.TempDir(), "timeline.json")
	require.NoError(t, os.CopyFS(public, os.DirFS(built(t, "lib"))))
	require.NoError(t, os.Chmod(filepath.Dir(public), 0o755))
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o700))
	program := compile(t, "testdata/family.c")
	env := []string{"OMP_TARGET_OFFLOAD=mandatory", "LD_LIBRARY_PATH=" + public}
	assert.Empty(t, execute(t, append(env, "LIBOMPTARGET_PROFILE="+path), "", program, "setuid").requireSuccess(t).stderr)
	checkFamily(t, path, 1000)
	execute(t, env, "", built(t, "bin/ferry"), "profile", "--timeline", path, program, "setuid").requireSuccess(t)
	checkFamily(t, path, 1000)
}

func TestTheProfilerLeavesDeferredDirectivesToStreams(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "timeline.json")
	clang(19).onSimulator(t, readProgram(t, "testdata/deferring_threads.c"), "LIBOMPTARGET_PROFILE="+path).requireSuccess(t)
	assert.Len(t, slices.DeleteFunc(readTimeline(t, path), func(e traceEvent) bool { return e.Cat != "kernel" }), 256)
	assert.Regexp(t, `"thread \d+ \(2\)"`, readFile(t, path), "no worker has had two directives under way")
}

func TestAProfiledRegionsUploadsShareOneWaitOnAGPU(t *testing.T) {
	t.Parallel()
	const source = "testdata/mistakes.c"
	twins, program := twinsIn(t, hostImage(t, clang(19).compile(t, source, "-fopenmp-version=52"))), clang(19).compileForGPU(t, source, "-g")
	result, log := simulate(t, "lib", []string{twins}, built(t, "bin/ferry"), "profile", program, "redundant")
	assert.Regexp(t, `duplicate upload of field\S* .* 199 `, result.requireSuccess(t).stderr)
	assert.Contains(t, log, "calls cuStreamSynchronize 601\n", "200 regions wait for their two uploads, their kernel and their download")
}
