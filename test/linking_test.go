//go:build linux && amd64

package test

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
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

func TestPreloadingAndDirectLinking(t *testing.T) {
	t.Parallel()
	const source, mandatory = "programs/device/interop_object.c", "OMP_TARGET_OFFLOAD=mandatory" // it fails on LLVM
	execute(t, []string{mandatory, "LD_PRELOAD=" + built(t, "lib/libomptarget.so")}, "", compile(t, source)).requireSuccess(t)
	execute(t, []string{mandatory}, "", compile(t, source, "-L"+built(t, "lib"), "-Wl,-rpath,"+built(t, "lib"))).requireSuccess(t)
	old := clang(19).compile(t, "programs/device/device_num_in_region.c")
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

func TestAKernelGetsTheDeviceCodeOfALinkedLibrary(t *testing.T) {
	for _, v := range clangs {
		for _, memory := range []string{"-DSEPARATE", "-DUNIFIED"} {
			t.Run(fmt.Sprint(v, memory), func(t *testing.T) {
				t.Parallel()
				var libraries []string
				build := func(layer string, flags ...string) string {
					return v.compile(t, "testdata/linked.cpp", slices.Concat([]string{memory, layer}, flags, libraries)...)
				}
				for _, layer := range []string{"-DLAYER=1", "-DLAYER=2"} {
					folder := filepath.Dir(build(layer, "-shared", "-fPIC"))
					name := "lib" + filepath.Base(folder) + ".so" // only a library named by -l takes part in the device's link
					if err := os.Link(folder+"/program", folder+"/"+name); !errors.Is(err, fs.ErrExist) {
						require.NoError(t, err)
					}
					libraries = append(libraries, "-L"+folder, "-Wl,-rpath,"+folder, "-l"+filepath.Base(folder))
				}
				assert.Empty(t, onFerry(t, nil, build("-DLAYER=3")).requireSuccess(t).stderr)
			})
		}
	}
}
