package main

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ferry/ferry/internal/launcher/library"
)

const (
	nullDriver     = "libcuda.so.1"
	nullGPUOffload = "--offload-arch=sm_90"
	nullGPUAdvice  = "--null-gpu needs a program for sm_90, which takes CUDA's assembler and a clang with a device runtime for GPUs. " +
		"Name such a clang with --compiler, or run make bench-null-gpu in a checkout, which fetches both"
	nullGPUNote = "The OpenMP workloads ran on a null GPU driver, whose calls return at once: no kernel ran and no byte moved. " +
		"The figures are each runtime's own time on the host, not a GPU's speed. Launches were counted, and results were not checked."
)

var nullGPUWorkloads = []string{"present", "shared", "churn", "result"}

// withNullDriver builds the driver in scratch, and returns env with it preloaded. That keeps a real one
// out, and is how the workloads know of it.
func withNullDriver(scratch string, env []string) ([]string, error) {
	command := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	command = append(command, "-O2", "-shared", "-fPIC", "-ftls-model=initial-exec", "-Wl,-soname,"+nullDriver,
		filepath.Join(scratch, "nullgpu", "libcuda.c"), "-o", filepath.Join(scratch, nullDriver))
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("the null driver needs a C compiler; install gcc, or set CC: %w", errors.Join(err, asError(output)))
	}
	if err := os.Symlink(nullDriver, filepath.Join(scratch, "libcuda.so")); err != nil { // the name that LLVM opens
		return nil, err
	}
	return library.Environment(scratch, append(env, "LD_PRELOAD="+nullDriver+" "+os.Getenv("LD_PRELOAD")))
}

// linkLLVM22 puts LLVM 22's library in scratch under the name that the program asks for, which is its compiler's.
func linkLLVM22(scratch, program string) error {
	list := exec.Command(program)
	list.Env = append(os.Environ(), "LD_TRACE_LOADED_OBJECTS=1", "LD_PRELOAD="+library.Soname)
	loaded, _ := list.Output() // a failure shows below
	found := regexp.MustCompile(regexp.QuoteMeta(library.Soname) + ` => (/.*) \(0x`).FindSubmatch(loaded)
	if found == nil {
		return fmt.Errorf("the loader finds no %s: install liboffload-22, or add its folder to LD_LIBRARY_PATH", library.Soname)
	}
	file, err := elf.Open(program)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	needed, err := file.ImportedLibraries()
	for _, name := range needed {
		if strings.HasPrefix(name, "libomptarget.so") {
			err = errors.Join(err, os.Symlink(string(found[1]), filepath.Join(scratch, name)))
		}
	}
	return err
}
