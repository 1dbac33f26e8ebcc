//go:build linux && amd64

package test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// linesMarked returns a pattern for the lines of a program whose comment has a word.
func (p program) linesMarked(word string) string {
	var lines []string
	for i, line := range strings.Split(p.text, "\n") {
		if regexp.MustCompile(`\S\s*// (.*, )?` + word + `(,|$)`).MatchString(line) {
			lines = append(lines, fmt.Sprint(i+1))
		}
	}
	return regexp.QuoteMeta(filepath.Base(p.path)) + `:(` + strings.Join(lines, "|") + `)\b`
}

// A program in mistakes is correct, unless comment lines in it say:
//
//	finds: REGEX   the check fails, and its report matches; {here} is the line that ends in "// here"
//	never: REGEX   the report does not match
func TestCheckOnWholePrograms(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("mistakes/*")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			p := readProgram(t, path)
			result := ferryTool(t, append([]string{"check"}, p.build(t, compile)...)...)
			assert.Equal(t, p.says("finds") != nil, result.status != 0, result.stderr)
			for _, pattern := range p.says("finds") {
				assert.Regexp(t, strings.ReplaceAll(pattern, "{here}", p.linesMarked("here")), result.stderr)
				assert.Contains(t, result.stderr, "findings: 1,")
			}
			for _, pattern := range p.says("never") {
				assert.NotRegexp(t, pattern, result.stderr)
			}
		})
	}
}

var optimizations = [][]string{{"-O0"}, {"-O2"}, {"-O2", "-march=native", "-fno-pie", "-no-pie"}}

func TestCheckFindsTheStatementOfEachHiddenMistake(t *testing.T) {
	t.Parallel()
	p := readProgram(t, "testdata/hidden_mistakes.c")
	for _, flags := range optimizations {
		program := compile(t, p.path, flags...)
		for name, want := range map[string]string{
			"scalar-on-the-stack": "host-read: error: the host reads byte 0", "short-update": "host-read: a", "written-to-a-file": "host-read: a",
			"dropped-then-read": "lost-write: a", "dropped-then-uploaded": "lost-write: a",
			"stale-in-a-team": "stale: a", "stale-with-a-handler": "stale: a", "stale-after-results": "stale: a", "stale-global": "stale: factor",
			"unfilled-last-element": "uninitialized: counts", "unfilled-counter": "uninitialized: counts",
			"inner-rows-unmapped":  "unmapped-pointer: m.row[0:2]: the kernel follows the pointer at byte 8",
			"pointer-to-the-stack": "unmapped-pointer: view: the kernel follows the pointer at byte 8",
			"section-too-long":     "overrun: a", "read-just-beyond": "overrun: a", "freed-while-mapped": "host-freed: a", "freed-before-it-runs": "host-freed: a",
			"results-overwritten": "lost-write: a", "static-section-too-long": "overrun: table",
			"wrong-direction": "lost-write: a", "fetched-from-an-idle-device": "host-read: a", "entered-at-each-step": "leak: a",
			"after-a-threads-stack": "host-read: a", "deep-recursion": "failure: target: the kernel overflows its stack",
		} {
			report := ferryTool(t, "check", program, name).stderr
			assert.Contains(t, report, "error: "+want, "%s %s", name, flags)
			assert.Regexp(t, p.linesMarked(name), report, "%s %s", name, flags)
			assert.Contains(t, report, "findings: 1, notes: 0", "%s %s", name, flags)
			ferryTool(t, "check", program, name, "fixed").requireSuccess(t)
		}
	}
}

func TestAMistakeInALoopIsSeenEachTime(t *testing.T) {
	t.Parallel()
	assert.Contains(t, ferryTool(t, "check", compile(t, "testdata/hidden_mistakes.c", "-O0"), "scalar-on-the-stack").stderr, "(3 times)")
}

func TestAnExitWaitsForAnotherThreadsFinding(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/exit_during_finding.c", "-O2")
	for range 20 {
		assert.Regexp(t, `(?s)error: host-read: a.*Consequences:.*leak: a`, ferryTool(t, "check", program).stderr)
	}
}

func TestProgramsWorkBesideClosedPages(t *testing.T) {
	t.Parallel()
	for _, flags := range optimizations {
		program := compile(t, "testdata/harmless.c", flags...)
		for _, name := range []string{
			"system-calls", "streams", "threads", "children", "signals", "same-values", "reused-memory", "own-pointers", "reset",
			"padding", "padding-across-pages", "string-across-pages", "same-values-unseen",
		} {
			t.Run(fmt.Sprint(name, flags), func(t *testing.T) {
				t.Parallel()
				ferryTool(t, "check", program, name).requireSuccess(t)
			})
		}
	}
}

func TestWhatIsSkippedIsToldAndAThoroughCheckFindsIt(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/hidden_mistakes.c", "-O2")
	assert.Regexp(t, `Skipped 1 time: the rest of a kernel's accesses.*\nferry check: findings: 0`, ferryTool(t, "check", program, "stale-after-many-reads").stderr)
	assert.Regexp(t, `(?s)error: stale: a: .*and skipped nothing`, ferryTool(t, "check", "--thorough", program, "stale-after-many-reads").stderr)
}

// Threads that began before ferry was loaded would fail in their system calls, so the host's pages then stay open.
func TestALibraryThatPythonOpensIsChecked(t *testing.T) {
	t.Parallel()
	needs(t, "python3")
	library := compile(t, "testdata/hidden_mistakes.c", "-shared", "-fPIC")
	check := func(before, name string) string {
		return ferryTool(t, "check", "python3", "-c", "import ctypes as c, sys, threading\n"+before+
			"c.CDLL(sys.argv[1]).main(2, (c.c_char_p * 2)(b'', sys.argv[2].encode()))", library, name).stderr
	}
	assert.Contains(t, check("", "short-update"), "error: host-read: a")
	const thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
	assert.Regexp(t, `The host's reads.* were not checked.*\nferry check: findings: 0`, check(thread, "short-update"))
	assert.Contains(t, check(thread, "stale-in-a-team"), "error: stale: a")
}

func TestCheckKeepsTheRulesOfAGuest(t *testing.T) {
	t.Parallel()
	for _, name := range []string{
		"blocked_signal_stays_pending.c", "exit_from_handler.c", "first_use_after_main_exits.c", "first_use_during_dlopen.c", "fork_before_first_use.c",
		"fork_then_exit.c", "last_thread_ends_process.c", "library_constructor_offloads.c", "own_sigsegv_handler.c", "static_object_and_atexit.cpp",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			command := readProgram(t, "programs/process/"+name).build(t, compile)
			ferryTool(t, append([]string{"check", "--fail-on", "none"}, command...)...).requireSuccess(t)
		})
	}
}
