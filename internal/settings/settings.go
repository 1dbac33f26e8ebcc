// Package settings reads the environment variables that steer the C library.
package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// By these, ferry check and ferry profile switch their parts of the library on. They are not for users.
const (
	CheckDir   = "_FERRY_CHECK_DIR"
	ProfileDir = "_FERRY_PROFILE_DIR"
	MemoryCap  = "_FERRY_MEMORY_CAP"
	Thorough   = "_FERRY_THOROUGH"
	Debugger   = "_FERRY_DEBUGGER"
)

// These, too, are between ferry profile and the library.
const (
	ExactProfile   = "_FERRY_EXACT_PROFILE"
	TimelineTicket = "_FERRY_TIMELINE"
)

// Driver is the variable that --driver sets.
const Driver = "FERRY_DRIVER"

// Drivers are its values.
var Drivers = []string{"auto", "llvm", "native"}

// Settings holds the values in force that belong to no platform.
type Settings struct {
	Offload       string // "default", "mandatory" or "disabled"
	DefaultDevice int
	AttachAlways  bool
	Info          int
	Timeline      string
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

// Read parses the variables that lookup finds. An empty one counts as unset. The platforms read theirs from the Reader.
func Read(lookup func(name string) string) (Settings, *Reader) {
	r := &Reader{Getenv: lookup}
	s := Settings{
		Offload:       r.Word("OMP_TARGET_OFFLOAD", "whether regions may, must or must not run on a device", "default", "mandatory", "disabled"),
		DefaultDevice: r.Integer("OMP_DEFAULT_DEVICE", "the device of a construct without a device clause", 0, 0, math.MaxInt32),
		AttachAlways:  r.Boolean("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", "attach pointers even when both ends are already mapped", false),
		Info:          r.Integer("LIBOMPTARGET_INFO", "a mask of what to log; -1 is everything", 0, -1, math.MaxUint32),
		Timeline:      r.Text("LIBOMPTARGET_PROFILE", "a file for a timeline of all the work"),
	}
	r.Word("FERRY_NOWAIT", "who runs the directives that have nowait", "ferry", "libomp") // the shim acts on it, before Go starts
	return s, r
}

// A Reader parses variables, and keeps a description of each.
type Reader struct {
	All    []Setting
	Getenv func(name string) string
	// Warn, if set, hears of the malformed variables that are read for one device, and so are not in All.
	Warn func(error)
}

// Text returns a variable's value as it is.
func (r *Reader) Text(name, meaning string) string {
	text := r.Getenv(name)
	r.All = append(r.All, Setting{Name: name, Meaning: meaning, Value: text, IsSet: text != ""})
	return text
}

// Word returns a variable's value, which is one of the words, and the first if it is unset.
func (r *Reader) Word(name, meaning string, words ...string) string {
	return read(r, name, meaning, words[0], OneOf(words...))
}

// Integer returns a variable's value, which is unset if there is none from least to most.
func (r *Reader) Integer(name, meaning string, unset, least, most int) int {
	return read(r, name, meaning, unset, WholeNumber(least, most))
}

// Boolean returns a variable's value, or unset.
func (r *Reader) Boolean(name, meaning string, unset bool) bool {
	return read(r, name, meaning, unset, Truth)
}

// Size returns the bytes that a variable gives with or without a unit, or -1 if it is unset or "auto".
func (r *Reader) Size(name, meaning string) int64 {
	return int64(read(r, name, meaning, -1, func(text string) (size, error) {
		if text == "auto" {
			return -1, nil
		}
		bytes, err := humanize.ParseBytes(text)
		if err != nil || bytes > math.MaxInt64 {
			return 0, errors.New("expected auto, or a size such as 512MiB")
		}
		return size(bytes), nil
	}))
}

type size int64

func (s size) String() string {
	if s < 0 {
		return "auto"
	}
	return humanize.IBytes(uint64(s))
}

func read[T any](r *Reader, name, meaning string, value T, parse func(string) (T, error)) T {
	value, setting := parsed(r, name, meaning, value, parse)
	r.list(setting)
	return value
}

// list describes a variable once, however many platforms read it.
func (r *Reader) list(setting Setting) {
	if !slices.ContainsFunc(r.All, func(s Setting) bool { return s.Name == setting.Name }) {
		r.All = append(r.All, setting)
	}
}

func parsed[T any](r *Reader, name, meaning string, value T, parse func(string) (T, error)) (T, Setting) {
	setting := Setting{Name: name, Meaning: meaning, ByLibomp: strings.HasPrefix(name, "OMP_")}
	if text := r.Getenv(name); strings.TrimSpace(text) != "" {
		given, err := parse(strings.ToLower(strings.TrimSpace(text)))
		if setting.IsSet = err == nil; setting.IsSet {
			value = given
		} else {
			setting.Err = fmt.Errorf("%s=%q is ignored: %w", name, text, err)
		}
	}
	setting.Value = fmt.Sprint(value)
	return value, setting
}

// OneOf parses one of some words.
func OneOf(words ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		for _, word := range words {
			if text == word {
				return word, nil
			}
		}
		return "", fmt.Errorf("expected one of %s", strings.Join(words, ", "))
	}
}

// Truth parses a Boolean.
func Truth(text string) (bool, error) {
	word, err := OneOf("1", "true", "yes", "on", "0", "false", "no", "off")(text)
	return word == "1" || word == "true" || word == "yes" || word == "on", err
}

// WholeNumber parses decimal, or hexadecimal after 0x. A leading zero does not mean octal.
func WholeNumber(least, most int) func(string) (int, error) {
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
