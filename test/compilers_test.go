//go:build linux && amd64

package test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A clang is a major version of the compiler.
type clang int

var clangs = []clang{18, 19, 20, 21, 22, 23}

// folder prepares the compiler. All but 19 and 22 must be downloaded, which is for make test-all.
func (v clang) folder(t *testing.T) string {
	if needs(t, "clang-19"); v != 19 && v != 22 {
		slow(t)
	}
	if v == 20 {
		needs(t, "micromamba")
	}
	folder := fmt.Sprint("clang/", v)
	require.NoError(t, makeOnce("build/"+folder+"/complete"))
	return built(t, folder)
}

func (v clang) command(t *testing.T, source string) string {
	return v.folder(t) + map[string]string{".c": "/cc", ".cpp": "/c++"}[filepath.Ext(source)]
}

func (v clang) compile(t *testing.T, source string, flags ...string) string {
	return compileWith(t, v.command(t, source), source, slices.Concat(offloadFlags, []string{"-O2"}, flags)...)
}

func (v clang) soname() string { return fmt.Sprintf("libomptarget.so.%d.1", v) }

// program reads one of test/programs, and skips the test if it is not for this compiler.
func (v clang) program(t *testing.T, name string) program {
	p := readProgram(t, "programs/"+name)
	for key, sign := range map[string]int{"since-clang": 1, "until-clang": -1} {
		for _, line := range p.says(key) {
			number, why, _ := strings.Cut(line, " ")
			bound, err := strconv.Atoi(number)
			if require.NoError(t, err); sign*int(v) < sign*bound {
				t.Skipf("%s %d: %s", key, bound, why)
			}
		}
	}
	return p
}

// programsIn lists the C and C++ programs of some folders of test/programs.
func programsIn(t *testing.T, folders ...string) (names []string) {
	for _, folder := range folders {
		paths, err := filepath.Glob("programs/" + folder + "/*.c*")
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			names = append(names, strings.TrimPrefix(path, "programs/"))
		}
	}
	return names
}

func TestEveryFunctionOfLLVMsLibrariesIsExported(t *testing.T) {
	for _, v := range []clang{18, 19, 21, 22, 23} { // no package has the library of 20
		t.Run(fmt.Sprint(v), func(t *testing.T) {
			t.Parallel()
			wanted := exportedFunctions(t, v.folder(t)+"/llvm/lib/"+v.soname())
			require.NotEmpty(t, wanted)
			assert.Subset(t, exportedFunctions(t, built(t, "lib/"+v.soname())), wanted)
		})
	}
}

// TestPrograms has those of clang 22.
func TestProgramsOfOtherCompilers(t *testing.T) {
	quick := []string{
		"mapping/nested_mappers.c", "mapping/declare_target_kinds.c", "mapping/use_device_ptr.c",
		"mapping/use_device_ptr_member_unreadable.cpp", "mapping/device_pointer_of_empty_member.cpp",
		"mapping/update_to_keeps_attachment.c", "mapping/usm_map_checks.c", "threads/nowait_depend_chain.c",
		"device/kernel_has_own_teams.c", "device/declare_target_dynamic_init.cpp", "nowait/long_region_overlaps_the_host.c",
		"streams/every_kind_runs_in_order.cpp", "streams/dependences_are_kept.c",
	}
	for _, v := range slices.DeleteFunc(slices.Clone(clangs), func(v clang) bool { return v == 22 }) {
		for _, name := range programsIn(t, "mapping", "threads", "device", "process", "kernels", "nowait", "streams") {
			t.Run(fmt.Sprint(v, "/", name), func(t *testing.T) {
				if !slices.Contains(quick, name) {
					slow(t)
				}
				t.Parallel()
				p := v.program(t, name)
				p.check(t, onFerry(t, p.says("env"), p.build(t, v.compile)...))
			})
		}
	}
}

func TestTwoCompilersShareOneTable(t *testing.T) {
	for _, pair := range [][2]clang{{19, 22}, {22, 19}, {18, 23}, {23, 18}, {20, 21}, {21, 23}} {
		t.Run(fmt.Sprint(pair), func(t *testing.T) {
			t.Parallel()
			library := pair[0].compile(t, "testdata/mixed.c", "-DLIB", "-shared", "-fPIC")
			onFerry(t, nil, pair[1].compile(t, "testdata/mixed.c", library)).requireSuccess(t)
		})
	}
}

func TestEachFilesStridesAreReadAsItsCompilerWroteThem(t *testing.T) {
	for _, pair := range [][2]clang{{22, 22}, {22, 23}, {23, 22}} {
		t.Run(fmt.Sprint(pair), func(t *testing.T) {
			t.Parallel()
			library := pair[0].compile(t, "testdata/strides.c", "-DLIB", "-shared", "-fPIC")
			onFerry(t, nil, pair[1].compile(t, "testdata/strides.c", library)).requireSuccess(t)
		})
	}
}

// The kernels of clang 17 take no argument from the runtime, though its launches have the version of 18's.
func TestClang17IsRefused(t *testing.T) {
	t.Parallel()
	result := onFerry(t, nil, compileWith(t, clang(17).folder(t)+"/cc", "testdata/regions.c", "-fopenmp-targets=x86_64-pc-linux-gnu",
		"-Wl,--as-needed", built(t, "lib/libomptarget.so")), "fresh", "1")
	assert.Equal(t, syscall.SIGABRT, result.status.Signal())
	assert.Regexp(t, `^omptarget fatal error 1: .*clang 15 to 17.* ferry runs programs from clang 18 to 23\n$`, result.stderr)
}
