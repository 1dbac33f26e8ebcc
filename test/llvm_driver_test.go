//go:build linux && amd64

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests drive LLVM's x86-64 plugin, which is a real device.

const throughLLVM = "FERRY_DRIVER=llvm"

// pluginFaults names the programs that fail on the plugin itself, whose kernels share the host's libomp.
var pluginFaults = []string{
	"device/controls_stay_on_the_device.c", "device/device_num_in_region.c", "device/kernel_has_own_teams.c",
	"device/region_inside_host_parallel.c", "nowait/every_end_waits.cpp",
}

func TestProgramsThroughLLVM(t *testing.T) {
	names := slices.Concat(programsIn(t, "mapping", "threads", "device", "process", "nowait"), []string{"device/fortran_regions.f90"})
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			switch name {
			case "process/first_use_during_dlopen.c":
				t.Skip("LLVM alone hangs too: its plugin takes the dynamic loader's lock inside its own")
			case "process/fork_after_asking.c":
				t.Skip("only LLVM can count its devices, and it takes Go to ask")
			}
			t.Parallel()
			p := readProgram(t, "programs/"+name)
			command := p.build(t, compile)
			if name == "nowait/regions_and_tasks_wait_for_each_other.c" {
				command = []string{compile(t, p.path, "-DREGIONS=8")} // its two threads then fill the device's 16 streams
			}
			result := onFerry(t, append(p.says("env"), throughLLVM), command...)
			if !slices.Contains(pluginFaults, name) {
				p.check(t, result)
				return
			}
			alone := execute(t, p.says("env"), "", command...)
			failure := regexp.MustCompile(`^FAIL: .*\n`).FindString(alone.stderr) // any number of threads may print it
			require.NotEmpty(t, failure)
			assert.Equal(t, alone.status, result.status)
			assert.Contains(t, result.stderr, failure)
		})
	}
}

// withItsSystem returns the command and the folders with which an unpacked LLVM's library can load.
func (v clang) withItsSystem(t *testing.T, command ...string) (_ []string, folders string) {
	system := v.folder(t) + "/usr/lib/x86_64-linux-gnu"
	return append([]string{system + "/ld-linux-x86-64.so.2"}, command...), v.folder(t) + "/llvm/lib:" + system
}

func TestEachCompilersProgramsGoThroughItsOwnLibrary(t *testing.T) {
	for _, v := range []clang{18, 19, 21, 23} {
		for _, name := range []string{
			"mapping/declare_target_kinds.c", "mapping/usm_map_checks.c", "mapping/memory_routines.c", "device/many_arguments.c",
			"threads/nowait_depend_chain.c", "process/library_reopen_cycles.c", "process/variables_in_two_images.cpp",
		} {
			t.Run(fmt.Sprint(v, "/", name), func(t *testing.T) {
				if v == 18 && strings.HasPrefix(name, "process/") {
					t.Skip("LLVM 18 alone crashes on this program's library too")
				}
				t.Parallel()
				p := v.program(t, name)
				command, env := p.build(t, v.compile), append(p.says("env"), throughLLVM)
				if v != 19 {
					var folders string
					command, folders = v.withItsSystem(t, command...)
					env = append(env, "LD_LIBRARY_PATH="+built(t, "lib")+":"+folders)
				}
				p.check(t, onFerry(t, env, command...))
			})
		}
	}
}

func TestEachLaunchIsLoggedOnceWithItsDriver(t *testing.T) {
	t.Parallel()
	program, addresses := compile(t, "testdata/observed.c"), regexp.MustCompile(`0x[0-9a-f]+`)
	log := func(driver string) string {
		result := onFerry(t, []string{"LIBOMPTARGET_INFO=-1", "FERRY_DRIVER=" + driver}, program).requireSuccess(t)
		return addresses.ReplaceAllString(result.stderr, "")
	}
	own := log("Native ")
	assert.Equal(t, 1, strings.Count(own, "threads through the host driver\n"))
	own = regexp.MustCompile(`.*ferry's own runtime.*\n`).ReplaceAllString(own, "")
	assert.Equal(t, strings.ReplaceAll(own, "the host driver", "the llvm driver"), log("llvm"))
}

func TestToolsHearEverythingOnceThroughLLVM(t *testing.T) {
	t.Parallel()
	tool := "OMP_TOOL_LIBRARIES=" + compileWith(t, "clang-22", "testdata/tool.c", "-shared", "-fPIC")
	for _, v := range []clang{19, 22} {
		// With this folder, LLVM's library would find libomp.so, and the tool through it.
		program, libraries := v.compile(t, "testdata/observed.c"), "LD_LIBRARY_PATH="+built(t, "lib")+":"+llvm22
		own := onFerry(t, []string{tool}, program).requireSuccess(t)
		assert.Contains(t, own.stdout, "submit 2")
		assert.Equal(t, own, onFerry(t, []string{tool, libraries, throughLLVM}, program))
	}
	timeline := filepath.Join(t.TempDir(), "timeline.json")
	onFerry(t, []string{throughLLVM, "LIBOMPTARGET_PROFILE=" + timeline}, compile(t, "testdata/observed.c")).requireSuccess(t)
	assert.Contains(t, readFile(t, timeline), `"name":"kernel`)
	assert.NotContains(t, readFile(t, timeline), "Runtime: ", "LLVM has written its own")
}

func TestCheckAndProfileThroughLLVM(t *testing.T) {
	t.Parallel()
	mistakes, subtle := compile(t, "testdata/mistakes.c", "-O2"), compile(t, "testdata/subtle.c")
	for name, want := range map[string]string{
		"leak": "52: error: leak: field", "unmapped-pointer": "85: note: unmapped-pointer: field", "absent-update": "103: error: absent-update: field",
		"bad-free": "112: error: bad-free", "wrong-device": "119: error: wrong-device",
	} {
		assert.Contains(t, ferryTool(t, "check", "--driver", "llvm", mistakes, name).stderr, "mistakes.c:"+want)
		repaired := ferryTool(t, "check", "--driver=LLVM", mistakes, name, "fixed").requireSuccess(t)
		assert.Regexp(t, `(?m)^Not checked on LLVM's .*\n(.+\n)*ferry check: findings: 0, notes: 0\n$`, repaired.stderr, name)
	}
	assert.Contains(t, ferryTool(t, "check", "--driver", "llvm", subtle, "copy-after-free").stderr, "subtle.c:43: error: use-after-free")
	faults := compile(t, "testdata/device_faults.c")
	for name, want := range map[string]string{
		"copy-over": "overrun", "copy-under": "underrun", "absent": "failure", "fault": "failure", "abort": "failure",
	} {
		assert.Regexp(t, `device_faults.c:\d+: error: `+want, ferryTool(t, "check", "--driver", "llvm", faults, name).stderr, name)
	}
	page := ferryTool(t, "profile", "--driver", "llvm", mistakes, "redundant").requireSuccess(t).stderr
	assert.Regexp(t, `duplicate upload of field\S* .* 199 .*mistakes.c:21\n`, page)
	assert.Contains(t, ferryTool(t, "run", "--driver", "cuda", mistakes).stderr, "expected one of auto, llvm, native")
}

func TestLLVMsLibraryIsFoundAsTheLoaderWould(t *testing.T) {
	t.Parallel()
	const soname = "/libomptarget.so.22.1"
	copyTo := func(folder, file string) string {
		require.NoError(t, os.MkdirAll(folder, 0o750))
		require.NoError(t, os.WriteFile(folder+soname, []byte(readFile(t, file)), 0o600))
		return folder
	}
	root := t.TempDir()
	listed, linked := copyTo(root+"/on the path", llvm22+soname), copyTo(root+"/app/lib", llvm22+soname)
	otherFerry := copyTo(root+"/ferry", built(t, "lib")+soname)
	install := func(name string, flags ...string) string {
		require.NoError(t, os.WriteFile(root+"/app/"+name, []byte(readFile(t, compile(t, "testdata/which_library.c", flags...))), 0o700))
		return root + "/app/" + name
	}
	plain, runpath := install("plain"), install("runpath", "-Wl,-rpath,$ORIGIN/lib")
	rpath := install("rpath", "-Wl,--disable-new-dtags,-rpath,${ORIGIN}/lib")
	for _, c := range []struct{ program, variable, want string }{
		{plain, "LD_LIBRARY_PATH=" + otherFerry, llvm22},
		{plain, "LD_LIBRARY_PATH=" + otherFerry + ";/nowhere:" + listed, listed},
		{runpath, "LD_LIBRARY_PATH=", linked},
		{runpath, "LD_LIBRARY_PATH=" + listed, listed},
		{rpath, "LD_LIBRARY_PATH=" + listed, linked},
		{rpath, "FERRY_LLVM_LIBRARY=" + listed + "/", listed},
		{rpath, "FERRY_LLVM_LIBRARY=" + listed + soname, listed},
	} {
		run := func(command string) string {
			return execute(t, []string{c.variable}, "", built(t, "bin/ferry"), command, "--driver", "llvm", c.program).requireSuccess(t).stdout
		}
		assert.Equal(t, c.want+soname+"\n", strings.ReplaceAll(run("run"), built(t, "lib")+soname+"\n", ""), c)
		assert.Contains(t, run("info"), "so it goes to "+c.want+soname+"\n", c)
	}

	for value, want := range map[string]string{otherFerry: "is ferry itself", plain: "is not a libomptarget", root + "/none": "no such file"} {
		assert.Regexp(t, "FERRY_LLVM_LIBRARY is wrong: .*"+want, onFerry(t, []string{throughLLVM, "FERRY_LLVM_LIBRARY=" + value}, plain).stderr)
	}
	linkedWithFerry := compileWith(t, "clang-19", "testdata/which_library.c", slices.Concat(offloadFlags,
		[]string{"-L" + built(t, "lib"), "-L" + clang(19).folder(t) + "/link", "-idirafter", clang(19).folder(t) + "/link"})...)
	assert.Contains(t, onFerry(t, []string{throughLLVM}, linkedWithFerry).requireSuccess(t).stdout, "/libomptarget.so.19.1\n")
}

func TestAVendorsFolderIsSearched(t *testing.T) {
	t.Parallel()
	rocm := t.TempDir()
	require.NoError(t, os.MkdirAll(rocm+"/lib/llvm/lib", 0o750))
	require.NoError(t, os.Symlink(llvm22+"/libomptarget.so.22.1", rocm+"/lib/llvm/lib/libomptarget.so.20.1"))
	result := onFerry(t, []string{throughLLVM, "ROCM_PATH=" + rocm}, clang(20).compile(t, "testdata/which_library.c"))
	assert.Contains(t, result.requireSuccess(t).stdout, llvm22)
}

func TestALibraryThatIsTooOldForTheKernelsIsNamed(t *testing.T) {
	t.Parallel()
	result := onFerry(t, []string{throughLLVM, "FERRY_LLVM_LIBRARY=" + llvm22 + "/libomptarget.so"}, clang(23).compile(t, "testdata/which_library.c"))
	assert.Contains(t, result.stderr, `it is from clang 23 or later, and "`+llvm22)
}

func TestARegionMayRunWithinAKernelOfLLVMs(t *testing.T) {
	t.Parallel()
	onFerry(t, []string{throughLLVM}, compile(t, "testdata/within_kernel.c")).requireSuccess(t)
}

func TestLLVMsLibraryKeepsTheProgramsAllocator(t *testing.T) {
	t.Parallel()
	onFerry(t, []string{throughLLVM}, compile(t, "testdata/own_malloc.c", "-rdynamic")).requireSuccess(t)
}
