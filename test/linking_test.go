//go:build linux && amd64

package test

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const llvm22, llvm19 = "/usr/lib/llvm-22/lib", "/usr/lib/llvm-19/lib"

func exportedFunctions(t *testing.T, path string) (names []string) {
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	symbols, err := file.DynamicSymbols()
	require.NoError(t, err)
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC {
			names = append(names, symbol.Name+"@"+symbol.Version)
		}
	}
	return names
}

func TestEveryFunctionOfLLVMsLibrariesIsExported(t *testing.T) {
	t.Parallel()
	needs(t, "clang-19")
	for _, theirs := range []string{llvm22 + "/libomptarget.so.22.1", llvm19 + "/libomptarget.so.19.1"} {
		wanted := exportedFunctions(t, theirs)
		require.NotEmpty(t, wanted)
		assert.Subset(t, exportedFunctions(t, built(t, "lib/"+filepath.Base(theirs))), wanted)
	}
}

// compile19 builds against LLVM 19's runtime. Debian cannot install its development
// package beside that of 22, so the headers are 22's and the libraries are named in full.
func compile19(t *testing.T, source string, flags ...string) string {
	compiler := strings.Replace(compilers[filepath.Ext(source)], "22", "19", 1)
	links := built(t, "llvm19")
	require.NoError(t, makeOnce("build/llvm19"))
	return compileWith(t, compiler, source, slices.Concat(offloadFlags,
		[]string{"-fopenmp-version=52", "-idirafter", llvm22 + "/clang/22/include", "-L" + links}, flags)...)
}

func TestProgramsOfClang19(t *testing.T) {
	for _, name := range []string{
		"mapping/nested_mappers.c", "mapping/declare_target_kinds.c", "mapping/use_device_ptr.c",
		"mapping/update_to_keeps_attachment.c", "mapping/usm_map_checks.c", "threads/nowait_depend_chain.c",
		"device/kernel_has_own_teams.c", "device/declare_target_dynamic_init.cpp",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := readProgram(t, "programs/"+name)
			p.check(t, onFerry(t, p.says("env"), compile19(t, p.path, p.flags(t)...)))
		})
	}
}

func TestTwoCompilersShareOneTable(t *testing.T) {
	t.Parallel()
	for _, pair := range [][2]func(*testing.T, string, ...string) string{{compile, compile19}, {compile19, compile}} {
		library := pair[0](t, "testdata/mixed.c", "-DLIB", "-shared", "-fPIC")
		onFerry(t, nil, pair[1](t, "testdata/mixed.c", library)).requireSuccess(t)
	}
}

func TestPreloadingAndDirectLinking(t *testing.T) {
	t.Parallel()
	const source, mandatory = "programs/device/interop_object.c", "OMP_TARGET_OFFLOAD=mandatory" // it fails on LLVM
	execute(t, []string{mandatory, "LD_PRELOAD=" + built(t, "lib/libomptarget.so")}, "", compile(t, source)).requireSuccess(t)
	execute(t, []string{mandatory}, "", compile(t, source, "-L"+built(t, "lib"), "-Wl,-rpath,"+built(t, "lib"))).requireSuccess(t)
	old := compile19(t, "programs/device/device_num_in_region.c")
	execute(t, []string{mandatory, "LD_PRELOAD=" + built(t, "lib/libomptarget.so.19.1"), "LD_LIBRARY_PATH=" + llvm19}, "", old).requireSuccess(t)
}

func TestACrashIsTheProgramsOwn(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/crash.c", "-O0")
	for _, args := range [][]string{{program}, {program, "in a transfer"}} {
		result := onFerry(t, nil, args...)
		assert.Equal(t, syscall.SIGSEGV, result.status.Signal())
		assert.Empty(t, result.stderr)
	}
	needs(t, "gdb")
	session := onFerry(t, []string{"DEBUGINFOD_URLS="}, "gdb", "-nx", "-batch", "-ex", "run", "-ex", "backtrace", program)
	if strings.Contains(session.stderr, "ptrace: Operation not permitted") {
		t.Skip("this system does not let gdb trace a process")
	}
	assert.Regexp(t, `(?s)SIGSEGV.*#0 .*crash.c:8\n.* main .*crash.c:7\n`, session.stdout, session.stderr)
}
