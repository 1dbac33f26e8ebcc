//go:build linux && amd64

// Package test runs compiled OpenMP programs on the library that make builds.
package test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	made   sync.Map   // of func() error, by make's target or a program's path
	making sync.Mutex // two targets may both install packages
)

// buildOnce makes tests that want the same thing share one build of it.
func buildOnce(name string, build func() error) error {
	once, _ := made.LoadOrStore(name, sync.OnceValue(build))
	return once.(func() error)()
}

func makeOnce(target string) error {
	return buildOnce(target, func() error {
		making.Lock()
		defer making.Unlock()
		if output, err := exec.Command("make", "-C", "..", target).CombinedOutput(); err != nil {
			return fmt.Errorf("make %s: %w\n%s", target, err, output)
		}
		return nil
	})
}

// built returns the absolute path of something under build/, and builds it first.
func built(t *testing.T, path string) string {
	needs(t, "make", "clang-22")
	require.NoError(t, makeOnce("all"))
	absolute, err := filepath.Abs(filepath.Join("..", "build", path))
	require.NoError(t, err)
	return absolute
}

// needs skips the test if a tool is missing, except in CI, where that is a fault.
func needs(t *testing.T, tools ...string) {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") == "" {
			t.Skipf("%s is not installed; make test installs it", tool)
		} else {
			require.NoError(t, err)
		}
	}
}

func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("this one is slow; make test-all runs it")
	}
}

var compilers = map[string]string{".c": "clang-22", ".cpp": "clang++-22", ".f90": "flang-22"}

var offloadFlags = []string{"-O1", "-g", "-fopenmp", "-fopenmp-version=60", "-fopenmp-targets=x86_64-pc-linux-gnu"}

// compile builds source as a user would, against LLVM's runtime, and returns the output's path.
func compile(t *testing.T, source string, flags ...string) string {
	return compileWith(t, compilers[filepath.Ext(source)], source, slices.Concat(offloadFlags, flags)...)
}

// compileWith keeps its output under build, as compiling takes longer than all else in these tests.
func compileWith(t *testing.T, compiler, source string, flags ...string) string {
	needs(t, compiler)
	source, err := filepath.Abs(source)
	require.NoError(t, err)
	file, err := os.Stat(source)
	require.NoError(t, err)
	key := sha256.Sum256(fmt.Appendln(nil, compiler, source, flags, file.ModTime()))
	output := built(t, fmt.Sprintf("programs/%x/program", key[:8]))
	// Two builds of one source can differ in layout, so neither may replace a program that a test is running.
	require.NoError(t, buildOnce(output, func() error {
		if _, err := os.Stat(output); err == nil {
			return nil
		}
		return compileTo(output, compiler, source, flags)
	}))
	return output
}

func compileTo(output, compiler, source string, flags []string) error {
	if err := os.MkdirAll(filepath.Dir(output), 0o750); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(output), "") // it is renamed from, so it must be on this file system
	if err != nil {
		return err
	}
	command := exec.Command(compiler, append([]string{source, "-o", "program"}, flags...)...)
	command.Dir = scratch // flang writes module files there
	if text, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("compile %s: %w\n%s", source, err, text)
	}
	return os.Rename(filepath.Join(scratch, "program"), output)
}

// An outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	status         syscall.WaitStatus
}

func (o outcome) requireSuccess(t *testing.T) outcome {
	t.Helper()
	require.Zero(t, o.status, "%s%s", o.stdout, o.stderr)
	return o
}

// These only turn a hang into a failure. No test depends on speed.
const (
	hangLimit      = 2 * time.Minute
	coldBuildLimit = 20 * time.Minute // for a build of Go's own library, beside other tests
)

// cleanEnvironment leaves out the variables that steer OpenMP or the loader.
func cleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"OMP_", "LIBOMP", "KMP_", "LD_", "FERRY_"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
}

func execute(t *testing.T, env []string, stdin string, args ...string) outcome {
	return executeWithin(t, hangLimit, env, stdin, args...)
}

func executeWithin(t *testing.T, limit time.Duration, env []string, stdin string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env, command.Dir, command.WaitDelay = append(cleanEnvironment(), env...), t.TempDir(), time.Second
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	require.NoError(t, ctx.Err(), "%s hangs: %s", args[0], &stderr)
	return outcome{stdout.String(), stderr.String(), command.ProcessState.Sys().(syscall.WaitStatus)}
}

// onFerry runs a program on ferry, where a silent fallback to the host cannot pass.
func onFerry(t *testing.T, env []string, args ...string) outcome {
	return execute(t, append([]string{"LD_LIBRARY_PATH=" + built(t, "lib"), "OMP_TARGET_OFFLOAD=mandatory"}, env...), "", args...)
}
