// Package settings reads the environment variables that steer the C library.
package settings

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/nvptx"
)

// By these, ferry check and ferry profile switch their parts of the library on. They are not for users.
const (
	CheckDir   = "_FERRY_CHECK_DIR"
	ProfileDir = "_FERRY_PROFILE_DIR"
	MemoryCap  = "_FERRY_MEMORY_CAP"
)

// Settings holds the values in force.
type Settings struct {
	Offload       string // "default", "mandatory" or "disabled"
	DefaultDevice int
	AttachAlways  bool
	Info          int
	Timeline      string
	GPU           nvptx.Settings
	KeptBlock     int // the largest freed GPU block to keep, or -1 to leave that to the driver
}

// A Setting describes one variable.
type Setting struct {
	Name, Meaning string
	Value         string // in force, in its usual spelling
	IsSet         bool
	Err           error // the text was malformed, and the default applies
	// ByLibomp is true if libomp reads the variable, and reports a malformed one.
	ByLibomp bool
}

// Read parses the variables that lookup finds. An empty one counts as unset.
func Read(lookup func(name string) string) (Settings, []Setting) {
	r := reader{lookup: lookup}
	s := Settings{
		Offload: read(&r, "OMP_TARGET_OFFLOAD", "whether regions may, must or must not run on a device",
			"default", oneOf("default", "mandatory", "disabled")),
		DefaultDevice: read(&r, "OMP_DEFAULT_DEVICE", "the device of a construct without a device clause",
			0, integer(0, math.MaxInt32)),
		AttachAlways: read(&r, "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", "attach pointers even when both ends are already mapped",
			false, boolean),
		Info: read(&r, "LIBOMPTARGET_INFO", "a mask of what to log; -1 is everything", 0, integer(-1, math.MaxUint32)),
	}
	s.Timeline = lookup("LIBOMPTARGET_PROFILE")
	r.all = append(r.all, Setting{Name: "LIBOMPTARGET_PROFILE", Meaning: "a file for a timeline of all the work", Value: s.Timeline, IsSet: s.Timeline != ""})
	s.GPU = readGPU(&r)
	s.KeptBlock = read(&r, "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "the bytes of the largest freed GPU block to keep; -1 lets ferry choose",
		-1, integer(-1, math.MaxInt))
	return s, r.all
}

func readGPU(r *reader) nvptx.Settings {
	count := func(name, meaning string) uint32 { return uint32(read(r, name, meaning, 0, integer(0, math.MaxInt32))) }
	size := func(name, meaning string) uint64 { return uint64(read(r, name, meaning, 0, integer(0, math.MaxInt))) }
	return nvptx.Settings{
		MaxTeams:       count("OMP_NUM_TEAMS", "the most blocks of a GPU kernel"),
		MaxThreads:     count("OMP_TEAMS_THREAD_LIMIT", "the most threads of a block"),
		LowTripThreads: count("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", "the threads of a block in a short loop; 0 means 32"),
		BlockPerTrip:   !read(r, "LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT", "give a long loop at most 3,200 blocks", true, boolean),
		StackBytes:     size("LIBOMPTARGET_STACK_SIZE", "the bytes of a GPU thread's stack"),
		HeapBytes:      size("LIBOMPTARGET_HEAP_SIZE", "the bytes of a GPU's heap"),
		SharedBytes:    count("LIBOMPTARGET_SHARED_MEMORY_SIZE", "the dynamic shared bytes of a block"),
		Debug:          count("LIBOMPTARGET_DEVICE_RTL_DEBUG", "a mask of the checks that GPU code makes"),
	}
}

type reader struct {
	lookup func(string) string
	all    []Setting
}

func read[T any](r *reader, name, meaning string, value T, parse func(string) (T, error)) T {
	setting := Setting{Name: name, Meaning: meaning, ByLibomp: strings.HasPrefix(name, "OMP_")}
	if text := r.lookup(name); strings.TrimSpace(text) != "" {
		parsed, err := parse(strings.ToLower(strings.TrimSpace(text)))
		if setting.IsSet = err == nil; setting.IsSet {
			value = parsed
		} else {
			setting.Err = fmt.Errorf("%s=%q is ignored: %w", name, text, err)
		}
	}
	setting.Value = fmt.Sprint(value)
	r.all = append(r.all, setting)
	return value
}

func oneOf(words ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		for _, word := range words {
			if text == word {
				return word, nil
			}
		}
		return "", fmt.Errorf("expected one of %s", strings.Join(words, ", "))
	}
}

func boolean(text string) (bool, error) {
	word, err := oneOf("1", "true", "yes", "on", "0", "false", "no", "off")(text)
	return word == "1" || word == "true" || word == "yes" || word == "on", err
}

// integer parses decimal, or hexadecimal after 0x. A leading zero does not mean octal.
func integer(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		base := 10
		if strings.HasPrefix(text, "0x") {
			base = 0
		}
		value, err := strconv.ParseInt(text, base, 64)
		if err != nil || value < int64(least) || value > int64(most) {
			return 0, fmt.Errorf("expected a whole number from %d to %d", least, most)
		}
		return int(value), nil
	}
}
