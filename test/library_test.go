//go:build linux && amd64

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func goCommand(t *testing.T, dir string, args ...string) string {
	command := exec.Command("go", args...)
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	require.NoError(t, err, stderr.String())
	return string(output)
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestTheSchedulerExampleVerifiesItselfWithoutCgo(t *testing.T) {
	slow(t)
	t.Parallel()
	assert.Contains(t, goCommand(t, "..", "run", "./examples/scheduler"), "matches gonum's")
}

func TestAnotherModuleCanRunTheSaxpyOfTheReadme(t *testing.T) {
	slow(t)
	t.Parallel()
	saxpy := readFile(t, "../examples/saxpy/main.go")
	assert.Contains(t, readFile(t, "../README.md"), saxpy)
	assert.Less(t, strings.Count(saxpy, "\n"), 40)

	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(saxpy), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.sum"), []byte(readFile(t, "../go.sum")), 0o600))
	goCommand(t, dir, "mod", "init", "example.com/outside")
	goCommand(t, dir, "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	assert.Equal(t, "[12 24 36 48]\n", goCommand(t, dir, "run", "-mod=mod", "."))
}
