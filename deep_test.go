package ferry

import (
	"bytes"
	"embed"
	"encoding/base64"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
	_ "time/tzdata" // for a local zone on any machine
	"unicode"
	"unique"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// make test also runs the TestDeep tests with GOGC=1 and GOEXPERIMENT=cgocheck2.

type node struct {
	value int
	next  *node
	data  []int
	name  string
}

func TestDeepCopyFollowsCyclesAndSharesPointees(t *testing.T) {
	d, shared := open(t, nil).Device(0), []int{1, 2}
	a, b := &node{value: 1, data: shared, name: "a literal"}, &node{value: 2, data: shared[:1], name: string([]byte("built"))}
	a.next, b.next = b, a
	run(t, d, Target(with(func(n *node) {
		assert.Same(t, n, n.next.next)
		assert.NotSame(t, b, n.next)
		assert.Equal(t, "a literal, built", n.name+", "+n.next.name)
		assert.Equal(t, 1, cap(n.next.data), "a kernel cannot reslice beyond what was mapped")
		n.data[0] += 10
		n.next.data[0] += 10
		n.next.value, n.next, n.data, n.name = 20, nil, nil, n.name[:1]
	}), Pointer(ToFrom, a)))
	assert.Equal(t, []int{21, 2}, shared)
	assert.Equal(t, 20, b.value)
	assert.True(t, a.next == b && len(a.data) == 2 && a.name == "a literal", "the host's pointers and lengths are its own")
	requireEmpty(t, d)
}

func TestDeepCopyJoinsInteriorPointersAndOverlappingSlices(t *testing.T) {
	type views struct {
		one         *int
		left, right []int
		self        *[2]int
		own         [2]int
		empty, none []int
		unit        *struct{}
	}
	d, backing := open(t, nil).Device(0), make([]int, 6)
	v := &views{one: &backing[3], left: backing[:4], right: backing[2:], empty: backing[6:], unit: &struct{}{}}
	v.self = &v.own
	run(t, d, Target(with(func(v *views) {
		*v.one++
		v.left[3]++
		v.right[1]++
		v.right[3], v.self[1] = 5, 7
		assert.True(t, v.empty != nil && v.none == nil && v.unit != nil)
	}), Pointer(ToFrom, v)))
	assert.Equal(t, []int{0, 0, 0, 3, 0, 5}, backing)
	assert.Equal(t, [2]int{0, 7}, v.own)
	requireEmpty(t, d)
}

func TestDeepCopyOfALongListNeedsNoRecursion(t *testing.T) {
	const length = 20000
	d, head := open(t, nil).Device(0), (*node)(nil)
	for range length {
		head = &node{next: head}
	}
	run(t, d, Target(with(func(n *node) {
		for i := 1; n != nil; i, n = i+1, n.next {
			n.value = i
		}
	}), Pointer(ToFrom, head)))
	for i := 1; head != nil; i, head = i+1, head.next {
		require.Equal(t, i, head.value)
	}
}

func TestDeepUpdatesLeavePointersAloneAndMapsRefreshThem(t *testing.T) {
	d, first := open(t, nil).Device(0), []int{1}
	n := &node{data: first}
	run(t, d, Enter(Pointer(To, n)))
	n.value, n.data = 5, []int{2, 3}
	run(t, d, Update(Pointer(To, n)), Target(with(func(n *node) {
		assert.Equal(t, node{value: 5, data: []int{1}}, *n)
	}), Fields(n)), Target(with(func(n *node) {
		assert.Equal(t, []int{2, 3}, n.data)
	}), Pointer(To, n)))

	n.data = nil
	run(t, d, Target(with(func(n *node) { assert.Nil(t, n.data) }), Pointer(To, n)), Exit(Pointer(From, n), Slice(Release, first)))
	assert.Nil(t, n.data)
	requireEmpty(t, d)
}

func TestDeepFieldsMoveOnlyTheirParts(t *testing.T) {
	type record struct {
		in, out, kept int
		samples       []int
		other         *int
		cache         map[int]int
	}
	d := open(t, nil).Device(0)
	r := &record{1, 2, 3, []int{4, 5, 6}, new(int), map[int]int{}}
	run(t, d, Target(with(func(r *record) {
		assert.True(t, r.other == nil && r.cache == nil)
		assert.Equal(t, []int{5, 6}, r.samples)
		r.out, r.in, r.kept, r.samples[0] = r.in+10, -1, -1, 50
	}), Fields(r, Pointer(To, &r.in), Pointer(From, &r.out), Slice(ToFrom, r.samples[1:]))))
	assert.Equal(t, record{1, 11, 3, []int{4, 50, 6}, new(int), map[int]int{}}, *r)

	require.ErrorContains(t, d.Run(t.Context(), Enter(Fields(r, Slice(To, []int{1})))), "neither a field nor what a field refers to")
	requireEmpty(t, d)
}

func TestDeepMappersApplyWhereverTheirTypeAppears(t *testing.T) {
	type cell struct {
		in, out int
		hook    func()
	}
	type grid struct {
		before int
		pair   [2]cell
		after  int
		far    *cell
	}
	d := open(t, &Options{Mappers: []Mapper{
		NewMapper(func(c *cell) []Map { return []Map{Pointer(To, &c.in), Pointer(From, &c.out)} }),
		NewMapper(func(n *node) []Map { return []Map{Pointer(ToFrom, n)} }), // the default, spelled out
	}}).Device(0)
	g := &grid{1, [2]cell{{in: 2, hook: func() {}}, {in: 3}}, 4, &cell{in: 5}}
	kernel := with(func(g *grid) {
		for _, c := range []*cell{&g.pair[0], &g.pair[1], g.far} {
			c.out, c.in = c.in*10+g.before, -1
		}
		g.after++
	})
	run(t, d, Target(kernel, Pointer(To, g)))
	assert.Zero(t, g.far.out, "a part moves only in the map's directions")
	run(t, d, Target(kernel, Pointer(ToFrom, g)))
	assert.Equal(t, []int{2, 21, 31, 5, 51, 5}, []int{g.pair[0].in, g.pair[0].out, g.pair[1].out, g.far.in, g.far.out, g.after})
	assert.NotNil(t, g.pair[0].hook)

	n := &node{next: &node{}}
	run(t, d, Target(with(func(n *node) { n.next.value = 9 }), Pointer(ToFrom, n)))
	assert.Equal(t, 9, n.next.value)
	requireEmpty(t, d)
}

func TestDeepCopyNamesTheFieldThatCannotBeMapped(t *testing.T) {
	type inner struct{ events [2]chan int }
	type withMap struct{ index map[int]int }
	type callbacks struct{ hook func() }
	type withFunc struct{ nested callbacks }
	type withInterface struct{ err error }
	type outer struct{ inner *inner }
	d := open(t, nil).Device(0)
	for want, m := range map[string]Map{
		"ferry.withMap.index cannot be mapped: its kind is map":             Pointer(To, &withMap{index: nil}),
		"ferry.withFunc.nested.hook cannot be mapped: its kind is func":     Slice(To, []withFunc{{nested: callbacks{hook: nil}}}),
		"ferry.withInterface.err cannot be mapped: its kind is interface":   Pointer(From, &withInterface{err: nil}),
		"ferry.inner.events[i] cannot be mapped: its kind is chan; leave i": Pointer(To, &outer{&inner{events: [2]chan int{}}}),
	} {
		err := d.Run(t.Context(), Enter(Slice(To, []int{1}), m))
		require.ErrorIs(t, err, ErrUnmappable)
		require.ErrorContains(t, err, want)
	}
	requireEmpty(t, d)
}

// The kernels store device pointers all over their copies while the collector runs.
func TestDeepCopiesOfRandomGraphsSurviveTheCollector(t *testing.T) {
	rt := open(t, nil)
	scramble := with(func(nodes []node) {
		for i := range nodes {
			n := &nodes[i]
			n.value = n.next.data[0] + len(n.name)
			n.data[1]++
		}
		runtime.GC()
		for i := range nodes {
			nodes[i].next, nodes[i].data = &nodes[0], nodes[0].data[1:1]
		}
	})
	var graphs, before [][]node
	for round := range 24 {
		nodes := make([]node, 1+rand.IntN(200))
		for i := range nodes {
			nodes[i] = node{next: &nodes[rand.IntN(len(nodes))], data: []int{i, 0}, name: string(make([]byte, i))}
		}
		graphs, before = append(graphs, nodes), append(before, slices.Clone(nodes))
		rt.Device(round%4).Submit(t.Context(), Target(scramble, Slice(ToFrom, nodes)))
	}
	require.NoError(t, rt.Wait(t.Context()))
	runtime.GC()
	for g, nodes := range graphs {
		for i, n := range nodes {
			require.Same(t, before[g][i].next, n.next)
			require.Equal(t, []int{i, 1}, n.data)
			require.Equal(t, n.next.data[0]+i, n.value)
		}
	}
}

func TestPresentAsksOnlyForWhatAMapperNames(t *testing.T) {
	type series struct {
		Length  int
		Samples []int
	}
	mapper := NewMapper(func(s *series) []Map { return []Map{Pointer(ToFrom, &s.Length), Slice(ToFrom, s.Samples)} })
	d, s := open(t, &Options{Mappers: []Mapper{mapper}}).Device(0), &series{1, []int{2}}
	run(t, d, Enter(Pointer(To, &s.Length)))
	require.ErrorIs(t, d.Run(t.Context(), Update(Pointer(To|Present, s))), ErrNotPresent)
	run(t, d, Enter(Slice(To, s.Samples)), Update(Pointer(To|Present, s)))

	other := []int{3}
	require.ErrorIs(t, d.Run(t.Context(), Enter(Slice(To, other), Slice(To|Present, other))), ErrNotPresent)
}

//go:embed LICENSE
var embedded embed.FS

// sharedValues points into what the whole process shares. The files are in read-only memory.
type sharedValues struct {
	count    int
	times    [3]time.Time
	prefixes []netip.Prefix
	handle   unique.Handle[string]
	files    embed.FS
	pattern  *regexp.Regexp
	encoding *base64.Encoding
	table    *crc32.Table
	letters  *unicode.RangeTable
}

// Under -race, a write to any of the pointees meets the other goroutines' reads.
func TestDeepCopyLeavesWhatTheStandardLibraryShares(t *testing.T) {
	now := time.Now()
	original := sharedValues{
		times:    [3]time.Time{now, now.UTC(), now.In(time.FixedZone("odd", 1234))},
		prefixes: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/32")},
		handle:   unique.Make("handle"), files: embedded, pattern: regexp.MustCompile("^a+$"),
		encoding: base64.StdEncoding, table: crc32.IEEETable, letters: unicode.Letter,
	}
	kernel := with(func(v *sharedValues) {
		assert.True(t, v.times == original.times && v.handle == unique.Make("handle") && v.encoding == base64.StdEncoding)
		assert.Equal(t, now.String(), v.times[0].String())
		assert.True(t, v.prefixes[0].Addr().Is4() && v.prefixes[1].Addr().Is6() && slices.Equal(v.prefixes, original.prefixes))
		assert.True(t, v.pattern.MatchString("aa") && unicode.Is(v.letters, 'é') && *v.table == *crc32.IEEETable)
		_, err := v.files.ReadFile("LICENSE")
		assert.NoError(t, err)
		v.count, v.times[1], v.table[1], v.letters.R16[0].Lo = 1, v.times[1].Add(time.Hour), 0, 0
	})
	var report bytes.Buffer
	var all sync.WaitGroup
	for _, d := range append(open(t, nil).Devices(), open(t, &Options{Check: &report}).Device(0)) {
		all.Go(func() {
			for range 20 {
				v := original
				v.prefixes = slices.Clone(v.prefixes)
				assert.NoError(t, d.Run(t.Context(), Target(kernel, Pointer(ToFrom, &v))))
				assert.True(t, v.count == 1 && v.times[1].Equal(now.Add(time.Hour)) && v.times[0].Location() == time.Local)
				assert.NoError(t, d.Run(t.Context(), Target(with(func(*time.Location) {}), Pointer(ToFrom, time.Local))))
			}
			assert.Empty(t, d.Mappings())
		})
	}
	all.Wait()
	assert.True(t, crc32.IEEETable[1] != 0 && unicode.Letter.R16[0].Lo == 'A')
}

func TestDeepCopyOfATimeBeforeTheLocalZoneIsRead(t *testing.T) {
	const zone = "Asia/Kolkata"
	if os.Getenv("TZ") != zone {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "TZ="+zone)
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	when := time.Unix(0, 0)
	run(t, open(t, nil).Device(0), Target(with(func(when *time.Time) {
		assert.Equal(t, "05:30", when.Format("15:04"))
	}), Pointer(ToFrom, &when)))
	assert.Equal(t, "05:30", when.Format("15:04"))
}

func TestDeepCopyKeepsAZoneAliveWhileItIsMapped(t *testing.T) {
	d, when := open(t, nil).Device(0), new(time.Unix(0, 0).In(time.FixedZone("odd", 60)))
	zone := weak.Make(when.Location())
	run(t, d, Enter(Pointer(To, when)))
	*when = time.Time{}
	runtime.GC()
	require.NotNil(t, zone.Value())
	run(t, d, Target(with(func(when *time.Time) { assert.Equal(t, 1, when.Minute()) }), Fields(when)), Exit(Pointer(Release, when)))
	requireEmpty(t, d)
	assert.Eventually(t, func() bool {
		runtime.GC()
		return zone.Value() == nil
	}, time.Minute, time.Millisecond)
}

func TestAResidentPointerIsAttachedAgainOnlyIfTheHostsHasChanged(t *testing.T) {
	type pair struct{ Now, Next []int }
	d, p := open(t, nil).Device(0), &pair{[]int{1}, []int{2}}
	swap := func() (now int) {
		run(t, d, Target(with(func(p *pair) { now, p.Now, p.Next = p.Now[0], p.Next, p.Now }), Pointer(To, p)))
		return now
	}
	run(t, d, Enter(Pointer(To, p)))
	assert.Equal(t, []int{1, 2}, []int{swap(), swap()}, "what a kernel has stored stays")
	p.Now, p.Next = p.Next, p.Now
	assert.Equal(t, 2, swap())
}
