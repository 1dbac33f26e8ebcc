//go:build linux && amd64

package test

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

func callPath(frames []event.Line) string {
	var calls []string
	for _, frame := range frames {
		calls = append(calls, strings.TrimSuffix(fmt.Sprint(frame.Function, ":", frame.Line), ":0"))
	}
	return strings.Join(calls, " < ")
}

// uploadsByPath returns the bytes that a profile has for each stack.
func uploadsByPath(t *testing.T, command ...string) map[string]int {
	file := filepath.Join(t.TempDir(), "profile.json")
	ferryTool(t, append([]string{"profile", "--json", file}, command...)...).requireSuccess(t)
	var report struct {
		Rows []struct {
			Kind         string
			Stack, Bytes int
		}
		Stacks [][]event.Line
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, file)), &report))
	uploads := map[string]int{}
	for _, row := range report.Rows {
		if row.Kind == "upload" {
			uploads[callPath(report.Stacks[row.Stack-1])] += row.Bytes
		}
	}
	return uploads
}

func TestEachWayToADirectiveHasItsOwnStack(t *testing.T) {
	t.Parallel()
	const source, pool = "testdata/stacks.cpp", "pool::offer:15 < pool::allocate:19 < "
	for _, flags := range [][]string{{"-O0"}, {"-O2"}, {"-O2", "-gdwarf-4", "-no-pie"}} {
		// The second library takes the place of the first.
		first, second := compile(t, source, "-DLIB=earlier", "-shared", "-fPIC"), compile(t, source, "-DLIB=subsequent", "-shared", "-fPIC")
		assert.Equal(t, map[string]int{
			pool + "left:32 < main:71": 2, pool + "right:37 < main:72": 4,
			pool + "levelled:45 < deep:52 < main:73": 6, pool + "levelled:45 < main:74": 8,
			"defer:57 < main:77": 5, "copy_later:63 < main:79": 8, pool + "main:82": 6,
			pool + "earlier:26 < main:87": 8, pool + "subsequent:26 < main:87": 11,
		}, uploadsByPath(t, compile(t, source, flags...), first, "earlier", second, "subsequent"), flags)
	}
}

func TestAStackWithoutDebuggingInformationHasTheSymbols(t *testing.T) {
	t.Parallel()
	assert.Subset(t, uploadsByPath(t, compile(t, "testdata/stacks.cpp", "-O2", "-g0")),
		map[string]int{"pool::allocate < left < main": 2, "pool::allocate < levelled < deep < main": 6, "defer < main": 5})
	assert.Subset(t, uploadsByPath(t, compile(t, "testdata/stacks.cpp", "-O2", "-g0", "-s")), map[string]int{" <  <  < ": 6})
}

func TestAFortranStackEndsWithTheMainProgram(t *testing.T) {
	t.Parallel()
	assert.Subset(t, uploadsByPath(t, fortranProgram(t)), map[string]int{"store::explicit:17 < main program:42": 848})
}

// The loader is made up, and has the image under a path that is gone, as a host device leaves it.
func TestAKernelsFramesComeFromItsImageInTheProgramsFile(t *testing.T) {
	file, err := os.Open(compile(t, "testdata/declared.cpp", "-O0"))
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	program, err := syscall.Mmap(int(file.Fd()), 0, len(readFile(t, file.Name())), syscall.PROT_READ, syscall.MAP_PRIVATE)
	require.NoError(t, err)
	defer func() { assert.NoError(t, syscall.Munmap(program)) }()
	contents := program[1+bytes.Index(program[1:], []byte(elf.ELFMAG)):]
	image, err := elf.NewFile(bytes.NewReader(contents))
	require.NoError(t, err)

	const base = 0x7e0000000000
	event.NoteImage(base, contents)
	event.UseLoader(func(uintptr) event.Loaded {
		return event.Loaded{Extent: mapping.Range{Begin: base, End: base + 1<<20}, Name: "/proc/1/fd/999"}
	})
	defer event.UseLoader(nil)
	paths, code := map[string]bool{}, image.Section(".text")
	for address := range uintptr(code.Size) {
		paths[callPath(new(event.Lines).Frames(&event.Stack{Returns: []uintptr{base + uintptr(code.Addr) + address + 1}}))] = true
	}
	assert.Contains(t, paths, "main:9")
}
