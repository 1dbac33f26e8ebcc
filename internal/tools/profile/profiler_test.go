package profile

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// A run drives a profiler by a clock that moves only when it is told to.
type run struct {
	*Profiler
	now uint64
}

func newRun(options Options) *run {
	options.Began, options.FindsWaste = time.Now(), true
	r := &run{Profiler: New(options)}
	r.clock.wall = func() uint64 { return r.now }
	return r
}

// begin starts a directive whose line is its thread's number, from 1.
func (r *run) begin(thread int) *event.Site {
	site := &event.Site{Observers: []event.Observer{r.Profiler}, Action: event.Region, Thread: thread, Location: abi.Location{File: "a.c", Line: thread + 1}}
	site.Begin(&event.Event{Kind: event.Directive})
	return site
}

func (r *run) do(site *event.Site, e *event.Event, took uint64) {
	end := site.Begin(e)
	r.now += took
	end(nil)
}

func variable(size int) (bytes []byte, eventOf func(event.Kind) *event.Event) {
	bytes = make([]byte, size)
	begin := mapping.HostAddr(unsafe.Pointer(&bytes[0]))
	host := mapping.Range{Begin: begin, End: begin + mapping.HostAddr(size)}
	entry, _ := new(mapping.Table).Insert(&mapping.Spec{Range: host, Base: begin, Refs: mapping.Pin, Origin: &mapping.Origin{Memory: unsafe.Pointer(&bytes[0])}})
	return bytes, func(kind event.Kind) *event.Event {
		if kind == event.Kernel {
			return &event.Event{Kind: kind, Name: "step"}
		}
		return &event.Event{Kind: kind, Name: "a", Host: host, Size: host.Size(), Entry: entry}
	}
}

func sumOf(r *Report, kind string) (sums Sums) {
	for _, row := range r.Rows {
		if row.Kind == kind {
			sums.add(row.Sums)
		}
	}
	return sums
}

func TestSharesOfOverlappingThreadsAddUpToTheElapsedTime(t *testing.T) {
	r := newRun(Options{})
	_, of := variable(8)
	r.now = 1000
	sites := []*event.Site{r.begin(0), r.begin(1), r.begin(2), r.begin(3)}
	for i, kind := range []event.Kind{event.Kernel, event.Kernel, event.Upload} {
		sites[i].Begin(of(kind))
	}
	r.now += 4000
	for _, i := range []int{1, 1, 2, 2, 3} {
		r.Stop(sites[i], nil)
	}
	r.now += 500
	want := Times{Elapsed: 5500, Kernels: 2500, Transfers: 1000, Runtime: 1000}
	assert.Equal(t, want, r.Report(false).Processes[0].Times, "a kernel that still runs counts")

	r.CutShort()
	r.Stop(sites[0], nil)
	report := r.Report(true)
	assert.Equal(t, want, report.Processes[0].Times)
	assert.Equal(t, Sums{Calls: 2, Time: 8500, Elapsed: 2500}, sumOf(report, kernel))
	assert.Regexp(t, `(?s)kernels +2.5 µs +45.5%.*host +1 µs +18.2%.*Directives +summed time.*Directives overlapped`, textOf(t, report))
}

func TestAWaitForTheProfilerIsItsOwnTime(t *testing.T) {
	r := newRun(Options{})
	site := r.begin(0)
	end := site.Begin(&event.Event{Kind: event.Kernel})
	r.clock.wall = func() uint64 { // the kernel ends at 100, and a report has the lock until 400
		r.now, r.clock.wall = 400, func() uint64 { return r.now }
		r.Report(false)
		return 100
	}
	end(nil)
	r.Stop(site, nil)
	report := r.Report(true)
	assert.Equal(t, Times{Elapsed: 400, Kernels: 100, Profiler: 300}, report.Processes[0].Times)
	assert.EqualValues(t, 100, sumOf(report, directive).Time)
	assert.Contains(t, textOf(t, report), "over a tenth")
}

func textOf(t *testing.T, r *Report) string {
	var text strings.Builder
	require.NoError(t, r.WriteText(&text))
	return text.String()
}

func TestTransfersThatShareAWaitShareItsTime(t *testing.T) {
	r := newRun(Options{})
	_, small := variable(999)
	_, large := variable(2999)
	site, second := r.begin(0), large(event.Upload)
	site.Begin(small(event.Upload))
	second.Name = "b"
	r.do(site, second, 4000)
	r.Stop(site, nil)
	assert.Regexp(t, `upload of b +3 µs .*\n +upload of a +1 µs `, textOf(t, r.Report(true)))
}

func TestEachSavingCountsOnce(t *testing.T) {
	steps := map[rune]event.Kind{'A': event.Allocate, 'F': event.Free, 'U': event.Upload, 'D': event.Download, 'K': event.Kernel}
	// Each step takes 10 ns, and * changes the bytes.
	for script, want := range map[string]map[string]uint64{
		"AUK*DF":    {},
		"AUK*UKF":   {},
		"AUKUKF":    {duplicate: 10},
		"AUUKF":     {duplicate: 10}, // one of the two is needed
		"AUUF":      {duplicate: 10, unused: 10},
		"AU*UKF":    {unused: 10},
		"AUKDF":     {roundTrip: 10},
		"AK*DUKF":   {roundTrip: 10},
		"AUKFAUKF":  {duplicate: 10, reallocate: 20},
		"AUFAUKF":   {unused: 10, reallocate: 20}, // here too
		"AFAFAUK*D": {reallocate: 40},
	} {
		r, total := newRun(Options{}), uint64(0)
		bytes, of := variable(8)
		site := r.begin(0)
		for _, step := range script {
			if step == '*' {
				bytes[0]++
			} else {
				r.do(site, of(steps[step]), 10)
			}
		}
		r.Stop(site, nil)
		summary, got := r.Report(true).Summarize(), map[string]uint64{}
		for _, saving := range summary.Savings {
			got[saving.Name], total = saving.Time, total+saving.Time
		}
		assert.Equal(t, want, got, script)
		assert.Contains(t, summary.Headline, map[bool]string{true: "No waste", false: "save up to " + time.Duration(total).String()[:2]}[total == 0])
	}
}

func TestAnUploadIsNotUnusedWhileAKernelRuns(t *testing.T) {
	r := newRun(Options{})
	_, of := variable(8)
	r.begin(1).Begin(of(event.Kernel))
	site := r.begin(0)
	r.do(site, of(event.Upload), 10)
	r.do(site, of(event.Free), 10)
	assert.Empty(t, r.Report(true).Summarize().Waste)
}

func TestSamplesFindWasteAndSaySo(t *testing.T) {
	const size, uploads = 1 << 20, 200
	upload := func(options Options, change func(bytes []byte, round int)) *Report {
		r := newRun(options)
		bytes, of := variable(size)
		site := r.begin(0)
		for round := range uploads {
			change(bytes, round)
			r.do(site, of(event.Upload), 10)
			r.do(site, of(event.Kernel), 10)
		}
		return r.Report(true)
	}
	report := upload(Options{}, func([]byte, int) {})
	assert.EqualValues(t, uploads-1, sumOf(report, duplicate).Calls)
	assert.Greater(t, sumOf(report, duplicate).Sampled, uint64(uploads/2))
	assert.Regexp(t, `\d+ of the 199 wasted transfers were judged by a sample`, textOf(t, report))

	// No sample has this byte.
	oneByteFrom := func(first int) func([]byte, int) {
		return func(bytes []byte, round int) {
			if round >= first {
				bytes[pieceSize]++
			}
		}
	}
	assert.Zero(t, sumOf(upload(Options{}, oneByteFrom(0)), duplicate))
	assert.InDelta(t, 99+period/2, sumOf(upload(Options{}, oneByteFrom(100)), duplicate).Calls, period/2, "a later pair notices")
	report = upload(Options{IsExact: true}, oneByteFrom(100))
	assert.EqualValues(t, 99, sumOf(report, duplicate).Calls)
	assert.NotContains(t, textOf(t, report), "sample")
}

func TestASampleSeesEveryColumnOfAMatrix(t *testing.T) {
	const rows = stretchSize / pieceSize
	matrix := make([]byte, rows*stretchSize)
	before := fingerprintOf(matrix, sampled)
	for column := 0; column < stretchSize; column += 100 {
		changed := slices.Clone(matrix)
		for row := range rows {
			changed[row*stretchSize+column] = 1
		}
		require.Equal(t, different, before.compare(fingerprintOf(changed, sampled)), column)
	}
}

func TestTheActivityOfALongRunIsSmallAndTrue(t *testing.T) {
	r := newRun(Options{})
	for i := range 100_000 {
		site := r.begin(i % 100)
		r.do(site, &event.Event{Kind: map[bool]event.Kind{true: event.Kernel, false: event.Fill}[i < 50_000]}, 750)
		r.Stop(site, nil)
		r.now += 250
	}
	a := r.Report(true).Processes[0].Activity
	text, err := json.Marshal(a)
	require.NoError(t, err)
	assert.Less(t, len(text), 64<<10)
	assert.Equal(t, [3]int{200_000, 100, 1 + maxTrackLanes}, [3]int{int(a.Events), a.Tracks, len(a.Lanes)})
	half := int(r.now / 2 / a.Step)
	assert.Len(t, a.Lanes[0].Kernels, half+1)
	assert.InDelta(t, 0.75*Full, a.Lanes[0].Kernels[half/2], 2)
	assert.Zero(t, a.Lanes[0].Transfers[half/2])
	assert.InDelta(t, 0.75*Full, a.Lanes[0].Transfers[half*3/2], 2)
}

func TestATimedDirectiveTakesNoMemory(t *testing.T) {
	r := newRun(Options{})
	_, of := variable(8)
	observers, events := []event.Observer{r.Profiler}, []*event.Event{of(event.Allocate), of(event.Upload), of(event.Kernel), of(event.Free)}
	var site *event.Site
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		site = site.Renew(observers)
		end := site.Begin(site.NewEvent(event.Event{Kind: event.Directive}))
		for _, e := range events {
			site.Note(site.NewEvent(*e))
		}
		end(nil)
	}))
}
