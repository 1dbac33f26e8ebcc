//go:build linux && amd64

package trace

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/tools/report/histogram"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// traceSelf returns the report of work, which this process does.
func traceSelf(t *testing.T, exact bool, work func()) *Report {
	tracer, err := Attach(Options{PID: os.Getpid(), Exact: exact})
	if errors.Is(err, ErrRefused) {
		t.Skip(err)
	}
	require.NoError(t, err)
	work()
	r, err := tracer.Report()
	require.NoError(t, err)
	require.NoError(t, tracer.Close())
	assert.Zero(t, probe.Begin(), "the probes are still switched on")
	return r
}

func churn(times int, name string) {
	var table mapping.Table
	for range times {
		e, _ := table.Insert(&mapping.Spec{Range: mapping.Range{Begin: 0x7208, End: 0x7210}, Refs: mapping.Dynamic, Origin: &mapping.Origin{Name: name}})
		e.Release(mapping.Dynamic)
		table.Remove(e)
	}
}

func TestAKnownNumberOfEventsIsCounted(t *testing.T) {
	r := traceSelf(t, true, func() { churn(1000, "grid\x1b"+strings.Repeat("x", 100)) })
	for _, name := range []string{"shard insert", "shard remove"} {
		s := r.site(SiteName{Name: name})
		assert.EqualValues(t, 1000, s.Count)
		assert.EqualValues(t, 1000, s.Histogram.Count())
		assert.Equal(t, []Hot{{"0x7200 (512 B)", s.Totals}}, s.Hottest["shards"])
		assert.Equal(t, []Hot{{"grid\x1b" + strings.Repeat("x", 43), s.Totals}}, s.Hottest["variables"])
	}
	assert.EqualValues(t, 2000, r.Hits)
	assert.Positive(t, r.HitCost)
	var text strings.Builder
	require.NoError(t, r.WriteText(&text))
	assert.Contains(t, text.String(), `grid\x1bx`)
}

func TestSampledCountsAreScaled(t *testing.T) {
	const times = 400_000 // the error of the estimate has a deviation of 2.5%
	r := traceSelf(t, false, func() { churn(times, "") })
	assert.InEpsilon(t, times, r.site(SiteName{Name: "shard insert"}).Count, 0.15)
	assert.Less(t, r.Hits, uint64(times/20))
}

func TestAPlantedDelayLandsInItsSiteAndBucket(t *testing.T) {
	const delay = 5 * time.Millisecond
	var mu probe.Mutex
	var took time.Duration
	r := traceSelf(t, false, func() {
		began := time.Now()
		mu.Lock("planted")
		time.Sleep(delay)
		mu.Unlock()
		took = time.Since(began)
	})
	hold := r.site(SiteName{Name: "lock hold"})
	assert.True(t, uint64(delay) <= hold.Max && hold.Max <= uint64(took), "%d is not from %v to %v", hold.Max, delay, took)
	assert.Equal(t, histogram.Histogram{histogram.Bucket(hold.Max): 1}, hold.Histogram)
	assert.Equal(t, "planted", hold.Hottest["variables"][0].Name)
}

func TestWorkThatQueuesBehindAKernelIsSeen(t *testing.T) {
	rt, err := ferry.Open(nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, rt.Close()) }()
	sleep := ferry.Func("sleep", func(*ferry.Team) error {
		time.Sleep(5 * time.Millisecond)
		return nil
	})
	r := traceSelf(t, true, func() {
		var all []*ferry.Future
		for range 2000 { // more than the device has streams
			all = append(all, rt.Device(0).Submit(t.Context(), ferry.Target(sleep)))
		}
		require.NoError(t, ferry.Join(all...).Wait(t.Context()))
	})
	assert.EqualValues(t, 2000, r.site(SiteName{Name: "stream queue"}).Count)
	assert.Greater(t, r.site(SiteName{Name: "stream queue"}).Max, uint64(time.Millisecond))
	assert.Positive(t, r.site(SiteName{Name: "future wait"}).Count)
	assert.Equal(t, "ready tasks", r.site(SiteName{Name: "lock hold"}).Hottest["variables"][0].Name)
}
