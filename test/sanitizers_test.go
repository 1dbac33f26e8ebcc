//go:build linux && amd64

package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sanitized builds in steps, as clang would otherwise link the sanitizer's runtime into the image too, and fail.
func sanitized(t *testing.T, sanitizer string) string {
	return sanitizedProgram(t, sanitizer, "testdata/sanitized.c")
}

func sanitizedProgram(t *testing.T, sanitizer, source string, flags ...string) string {
	flag := "-fsanitize=" + sanitizer
	object := compile(t, source, append(flags, "-c", flag)...)
	withImage := compileWith(t, "clang-22", object, append([]string{"-r", "-nostdlib", "-Xoffload-linker", "-z", "-Xoffload-linker", "undefs"}, offloadFlags...)...)
	return compileWith(t, compilers[filepath.Ext(source)], withImage, append(flags, flag, "-fopenmp", "-L/usr/lib/llvm-22/lib", "-lomptarget")...)
}

func TestAddressSanitizer(t *testing.T) {
	t.Parallel()
	program := sanitized(t, "address")
	known := filepath.Join(t.TempDir(), "leaks")
	require.NoError(t, os.WriteFile(known, []byte("leak:libomp.so\n"), 0o600)) // its helper threads leave a block now and then
	assert.Equal(t, outcome{stdout: "done\n"}, onFerry(t, []string{"LSAN_OPTIONS=print_suppressions=0 suppressions=" + known}, program))
	for mistake, want := range map[string]string{
		"overrun":  `heap-buffer-overflow.*WRITE of size 4.*_overrun_.*sanitized.c:\d+.* 0 bytes after 40\d\d-byte region`,
		"underrun": `use-after-poison.*WRITE of size 4.*_underrun_`,
		"overlong": `heap-buffer-overflow.*READ of size 4012.* in overlong .*sanitized.c:\d+`,
		"block":    `heap-buffer-overflow.*_write_block_.* 0 bytes after 4004-byte region`,
		"freed":    `heap-use-after-free.*_write_block_`,
	} {
		assert.Regexp(t, "(?s)"+want, onFerry(t, nil, program, mistake).stderr)
	}
}

// libomp needs these settings on LLVM too. It leaves one of its threads unjoined.
func TestThreadSanitizer(t *testing.T) {
	t.Parallel()
	program := sanitized(t, "thread")
	env := []string{"TSAN_OPTIONS=ignore_noninstrumented_modules=1 report_thread_leaks=0", "OMP_TOOL_LIBRARIES=/usr/lib/llvm-22/lib/libarcher.so"}
	assert.Equal(t, outcome{stdout: "done\n"}, onFerry(t, env, program))
	assert.Regexp(t, `data race .*sanitized.c:\d+.*_race_`, onFerry(t, env, program, "race").stderr)
	assert.Equal(t, outcome{stdout: "done\n"}, onFerry(t, []string{"OMP_TOOL=disabled"}, program, "serial"), "ferry itself needs no setting")
}

func TestValgrind(t *testing.T) {
	t.Parallel()
	needs(t, "valgrind")
	program := compile(t, "testdata/sanitized.c", "-gdwarf-4")
	assert.Equal(t, outcome{stdout: "done\n"}, onFerry(t, nil, "valgrind", "-q", program))
	for mistake, want := range map[string]string{
		"overrun":  `Invalid write of size 4\n.*_overrun_.*sanitized.c:\d+.* 0 bytes after a block`,
		"overlong": `Invalid read .* overlong \(\S*sanitized.c:\d+\).* after a block of size 4,004`,
	} {
		assert.Regexp(t, "(?s)"+want, onFerry(t, nil, "valgrind", "-q", program, mistake).stderr)
	}
}
