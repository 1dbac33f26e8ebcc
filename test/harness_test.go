//go:build linux && amd64

// Package test runs compiled OpenMP programs on the library that make builds.
package test

import (
	"bytes"
	"context"
	"errors"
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

var buildOnce = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("make", "-C", "..").CombinedOutput()
})

// built returns the absolute path of something under build/, and builds it first.
func built(t *testing.T, path string) string {
	needs(t, "make", "clang-22")
	output, err := buildOnce()
	require.NoError(t, err, "%s", output)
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

var compilers = map[string]string{".c": "clang-22", ".cpp": "clang++-22", ".f90": "flang-22"}

var offloadFlags = []string{"-O1", "-g", "-fopenmp", "-fopenmp-version=60", "-fopenmp-targets=x86_64-pc-linux-gnu"}

// compile builds source as a user would, against LLVM's runtime, and returns the output's path.
func compile(t *testing.T, source string, flags ...string) string {
	return compileWith(t, compilers[filepath.Ext(source)], source, slices.Concat(offloadFlags, flags)...)
}

func compileWith(t *testing.T, compiler, source string, flags ...string) string {
	needs(t, compiler)
	source, err := filepath.Abs(source)
	require.NoError(t, err)
	output := filepath.Join(t.TempDir(), "program")
	command := exec.Command(compiler, append([]string{source, "-o", output}, flags...)...)
	command.Dir = filepath.Dir(output) // flang writes module files there
	text, err := command.CombinedOutput()
	require.NoError(t, err, "%s", text)
	return output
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

// hangLimit only turns a hang into a failure. No test depends on speed.
const hangLimit = 2 * time.Minute

// cleanEnvironment leaves out the variables that steer OpenMP or the loader.
func cleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"OMP_", "LIBOMP", "KMP_", "LD_", "FERRY_"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
}

func execute(t *testing.T, env []string, stdin string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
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
