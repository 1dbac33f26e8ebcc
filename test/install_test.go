//go:build linux && amd64

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// failsOnLLVM is a program that passes only on ferry.
const failsOnLLVM = "programs/mapping/overaligned_types.c"

// shell runs a script in the checkout, with arguments from $1.
func shell(t *testing.T, script string, args ...string) string {
	command := exec.CommandContext(t.Context(), "bash", append([]string{"-euc", script, "bash"}, args...)...)
	command.Dir, command.Env = "..", append(cleanEnvironment(), "OMP_TARGET_OFFLOAD=mandatory")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestThePackagesWorkFromAPathWithSpaces(t *testing.T) {
	slow(t)
	t.Parallel()
	needs(t, "dpkg-deb", "cmake", "pkg-config")
	dir, program := filepath.Join(t.TempDir(), "a b"), compile(t, failsOnLLVM)
	shell(t, `scripts/dist "$1"; cd "$1"; mkdir tar; tar -xf *.tar.gz -C tar --strip-components 1; dpkg-deb -x *.deb deb
		tar/bin/ferry run "$2"; deb/usr/bin/ferry run "$2"; tar/bin/ferry-bench --help`, dir, program)
	assert.NoFileExists(t, dir+"/deb/usr/lib/libomptarget.so.22.1")
	assert.FileExists(t, dir+"/deb/usr/include/ferry.h")
	assert.FileExists(t, dir+"/deb/usr/share/bash-completion/completions/ferry")

	withRpath := compile(t, failsOnLLVM, "-Wl,--disable-new-dtags,-rpath,"+llvm22)
	shell(t, `"$1/tar/bin/ferry" run "$2"`, dir, withRpath)

	require.NoError(t, os.WriteFile(dir+"/CMakeLists.txt", []byte(`cmake_minimum_required(VERSION 3.13)
		project(p C)
		find_package(Ferry REQUIRED)
		add_executable(p p.c)
		target_link_libraries(p Ferry::omptarget)`), 0o600))
	shell(t, `cp "test/$2" "$1/p.c"; cd "$1"; export CC=clang-22 CFLAGS=$3
		cmake -B b -DCMAKE_PREFIX_PATH="$1/tar"; cmake --build b; b/p
		eval "$CC $CFLAGS p.c -o p $(PKG_CONFIG_PATH=$1/tar/lib/pkgconfig pkg-config --libs ferry)"; ./p`,
		dir, failsOnLLVM, strings.Join(offloadFlags, " "))
}

func TestTheInstalledHeaderIsFoundByPkgConfigAndCMake(t *testing.T) {
	t.Parallel()
	needs(t, "cmake", "pkg-config")
	built(t, "lib")
	dir := filepath.Join(t.TempDir(), "a b")
	shell(t, `scripts/install "$1/prefix"; cp test/programs/streams/callbacks_may_submit.c "$1/p.c"; cd "$1"
		printf '%s\n' 'cmake_minimum_required(VERSION 3.13)' 'project(p C)' 'find_package(Ferry REQUIRED)' \
			'add_executable(p p.c)' 'target_link_libraries(p Ferry::omptarget)' >CMakeLists.txt
		export CC=clang-22 CFLAGS=$2
		cmake -B b -DCMAKE_PREFIX_PATH="$1/prefix"; cmake --build b; b/p
		eval "$CC $CFLAGS p.c -o p $(PKG_CONFIG_PATH=$1/prefix/lib/pkgconfig pkg-config --cflags --libs ferry)"; ./p`,
		dir, strings.Join(offloadFlags, " "))
}

func TestGoInstallBuildsTheLibraryAtTheFirstRun(t *testing.T) {
	slow(t)
	t.Parallel()
	needs(t, "git")
	output := shell(t, `module=github.com/ferry/ferry
		mkdir "$1/clone"; tar -c --exclude ./build --exclude ./.git . | tar -x -C "$1/clone"; cd "$1/clone"
		export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.com,DATE=2026-01-01T00:00:00Z}
		git init -q; git add -A; git commit -qm test; commit=$(git rev-parse HEAD); cd "$1"
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$1/clone.insteadOf" GIT_CONFIG_VALUE_0=https://$module
		export GONOPROXY=$module GONOSUMDB=$module GOBIN=$1/bin GOCACHE=$(go env GOCACHE) GOENV=$(go env GOENV) XDG_CACHE_HOME=$1/cache
		go install "$module/cmd/ferry@$commit"
		CC=no-such-compiler bin/ferry run "$2" || true
		bin/ferry run "$2"; rm -rf clone; CC=no-such-compiler bin/ferry run "$2"; bin/ferry version`, t.TempDir(), compile(t, failsOnLLVM))
	assert.Contains(t, output, `there is no C compiler "no-such-compiler"`)
	assert.Contains(t, output, "ferry v0.0.0-20260101000000-")
}

func TestRunWarnsOfAProgramThatWouldNotLoadFerry(t *testing.T) {
	t.Parallel()
	for want, flag := range map[string]string{"has no offload code": "-O0", "is linked statically": "-static", "uses GCC's libgomp": "-fopenmp"} {
		result := ferryTool(t, "run", compileWith(t, "gcc", "testdata/regions.c", flag), "fresh", "1")
		assert.Contains(t, result.requireSuccess(t).stderr, want)
	}
}

func TestTheCommandsOfTheReadme(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.Symlink(built(t, ""), dir+"/build"))
	require.NoError(t, os.WriteFile(dir+"/app.c", []byte(readFile(t, "programs/mapping/same_item_to_and_from.c")), 0o600))
	commands := regexp.MustCompile("(?s)```sh\n(clang-22 .*?)```").FindStringSubmatch(readFile(t, "../README.md"))
	require.NotNil(t, commands)
	assert.Contains(t, shell(t, `cd "$1"; `+commands[1], dir), "ferry check: findings: 0")
}
