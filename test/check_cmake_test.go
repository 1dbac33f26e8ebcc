//go:build linux && amd64

package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkedProject = `cmake_minimum_required(VERSION 3.13)
project(p NONE)
find_package(Ferry REQUIRED)
enable_testing()
ferry_add_checked_test(NAME mistaken COMMAND app stale)
ferry_add_checked_test(NAME repaired COMMAND app stale fixed)
ferry_add_checked_test(NAME known COMMAND "${APP}" stale SUPPRESSIONS "known ones.supp")
ferry_add_checked_test(NAME idle COMMAND true)
ferry_add_checked_test(NAME words COMMAND printf "<%s>" "a b" "" "c;d" "\${e}" OPTIONS --fail-on none)
ferry_add_checked_test(NAME ranked COMMAND app stale fixed LAUNCHER env PMI_RANK=3 OPTIONS --junit "the check.xml" WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}")
add_executable(app IMPORTED)
set_target_properties(app PROPERTIES IMPORTED_LOCATION "${APP}")
`

func TestCMakeAddsACheckedTest(t *testing.T) {
	t.Parallel()
	needs(t, "cmake", "ctest")
	program, dir := compile(t, "testdata/mistakes.c", "-O0"), filepath.Join(t.TempDir(), "a b")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.WriteFile(dir+"/CMakeLists.txt", []byte(checkedProject), 0o600))
	require.NoError(t, os.WriteFile(dir+"/known ones.supp", []byte("ferry suppressions 1\nerror: stale\n"), 0o600))
	output := shell(t, `scripts/install "$1/prefix"; cd "$1"; cp "$2" "the app"
		cmake -B b -DCMAKE_PREFIX_PATH="$1/prefix" -DAPP="$1/the app"; cd b; ctest -V -L ferry-check || true`, dir, program)
	_, failed, _ := strings.Cut(output, "The following tests FAILED:")
	assert.Regexp(t, `^\s+1 - mistaken \(Failed\).*\s+4 - idle \(Failed\)`, failed, output)
	assert.Contains(t, output, "2 tests failed out of 6")
	assert.Contains(t, output, "<a b><><c;d><${e}>")
	assert.FileExists(t, dir+"/the check.3.xml")
}
