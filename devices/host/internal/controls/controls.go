// Package controls reads the OMP_ variables that a host device's kernels start with.
package controls

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/settings"
)

// Controls are the initial values of a device. A 0 is unset. It mirrors struct ferry_controls.
type Controls struct {
	Threads                              [maxLevels]int32 // for each level of nesting
	ThreadLimit, Teams, TeamsThreadLimit int32
	ActiveLevels, Dynamic                int32
	Schedule, Chunk                      int32 // the first is an omp_sched_t
	Allocator                            int32 // a predefined one, or 0 for the host's
}

const maxLevels = 8

// WaitPolicy mirrors enum ferry_wait_policy.
type WaitPolicy int

// The policies.
const (
	Brief WaitPolicy = iota
	Passive
	Active
)

func (p WaitPolicy) String() string { return [...]string{"brief", "passive", "active"}[p] }

// A Device holds a device's controls, and what it asks of the workers, which all devices share.
type Device struct {
	Controls
	StackBytes uint64
	Waits      WaitPolicy
}

// Read returns a function that gives the values for a device.
func Read(r *settings.Reader) func(device int) Device {
	positive := settings.WholeNumber(1, math.MaxInt32)
	threads := settings.PerDevice(r, "OMP_NUM_THREADS", "the threads of a parallel region in a kernel", nil, threadCounts)
	limit := settings.PerDevice(r, "OMP_THREAD_LIMIT", "the most threads of a kernel or a team", 0, positive)
	teams, teamsLimit := r.TeamCounts()
	levels := settings.PerDevice(r, "OMP_MAX_ACTIVE_LEVELS", "the most nested parallel regions with threads of their own; -1 follows the list of threads",
		-1, settings.WholeNumber(0, math.MaxInt32))
	nested := settings.PerDevice(r, "OMP_NESTED", "whether nested parallel regions have threads of their own", false, settings.Truth)
	dynamic := settings.PerDevice(r, "OMP_DYNAMIC", "whether a team may be smaller than asked", false, settings.Truth)
	schedules := settings.PerDevice(r, "OMP_SCHEDULE", "what schedule(runtime) means", schedule{kind: "static"}, parseSchedule)
	allocator := settings.PerDevice(r, "OMP_ALLOCATOR", "the default allocator", hostsAllocator(r), settings.OneOf(allocators...))
	stack := settings.PerDevice(r, "OMP_STACKSIZE", "the least bytes of a worker's stack", 0, stackSize)
	waits := settings.PerDevice(r, "OMP_WAIT_POLICY", "whether idle workers spin", Brief, waitPolicy)

	return func(device int) Device {
		d := Device{StackBytes: stack(device), Waits: waits(device), Controls: Controls{
			ThreadLimit: int32(limit(device)), Teams: int32(teams(device)), TeamsThreadLimit: int32(teamsLimit(device)),
			ActiveLevels: int32(levels(device)), Allocator: int32(1 + slices.Index(allocators, allocator(device))),
		}}
		if isNested := copy(d.Threads[:], threads(device)) > 1 || nested(device); d.ActiveLevels < 0 {
			d.ActiveLevels = map[bool]int32{false: 1, true: math.MaxInt32}[isNested]
		}
		if dynamic(device) {
			d.Dynamic = 1
		}
		d.Schedule, d.Chunk = schedules(device).numbers()
		return d
	}
}

// allocators are in the order of their handles, from 1.
var allocators = []string{
	"omp_default_mem_alloc", "omp_large_cap_mem_alloc", "omp_const_mem_alloc", "omp_high_bw_mem_alloc",
	"omp_low_lat_mem_alloc", "omp_cgroup_mem_alloc", "omp_pteam_mem_alloc", "omp_thread_mem_alloc",
}

// hostsAllocator names what a device has unless it is given a predefined allocator. Only libomp can
// make one from a memory space and traits.
func hostsAllocator(r *settings.Reader) string {
	if text := cmp.Or(r.Getenv("OMP_ALLOCATOR"), r.Getenv("OMP_ALLOCATOR_ALL")); strings.Contains(strings.ToLower(text), "_mem_space") {
		return text
	}
	return allocators[0]
}

func threadCounts(text string) (counts []int32, _ error) {
	for part := range strings.SplitSeq(text, ",") {
		count, err := settings.WholeNumber(1, math.MaxInt32)(strings.TrimSpace(part))
		if err != nil {
			return nil, fmt.Errorf("%w, or a list of those", err)
		}
		counts = append(counts, int32(count))
	}
	return counts, nil
}

type schedule struct {
	modifier, kind string
	chunk          int
}

func (s schedule) String() string {
	return strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%s:%s,%d", s.modifier, s.kind, s.chunk), ":"), ",0")
}

func (s schedule) numbers() (kind, chunk int32) {
	kind, chunk = int32(1+slices.Index([]string{"static", "dynamic", "guided", "auto"}, s.kind)), int32(s.chunk)
	if s.modifier == "monotonic" {
		kind |= math.MinInt32
	}
	if s.kind != "static" {
		chunk = max(chunk, 1)
	}
	return kind, chunk
}

func parseSchedule(text string) (s schedule, err error) {
	match := regexp.MustCompile(`^(?:((?:non)?monotonic)\s*:\s*)?(static|dynamic|guided|auto)(?:\s*,\s*(\S+))?$`).FindStringSubmatch(text)
	if match == nil {
		return s, errors.New("expected static, dynamic, guided or auto, as in monotonic:dynamic,4")
	}
	if s.modifier, s.kind = match[1], match[2]; match[3] != "" {
		s.chunk, err = settings.WholeNumber(1, math.MaxInt32)(match[3])
	}
	return s, err
}

// stackSize parses a number of kibibytes, or of the unit that follows it.
func stackSize(text string) (uint64, error) {
	const most = 1 << 40
	if match := regexp.MustCompile(`^(\d+)\s*(?:(b)|([kmgt])i?b?)?$`).FindStringSubmatch(text); match != nil {
		shift := 10 * (1 + strings.Index("kmgt", match[3]))
		if match[2] != "" {
			shift = 0
		}
		if count, err := strconv.ParseUint(match[1], 10, 64); err == nil && count > 0 && count <= most>>shift {
			return count << shift, nil
		}
	}
	return 0, errors.New("expected a size of up to 1T, as in 64M")
}

func waitPolicy(text string) (WaitPolicy, error) {
	word, err := settings.OneOf("active", "passive")(text)
	return map[string]WaitPolicy{"active": Active, "passive": Passive}[word], err
}
