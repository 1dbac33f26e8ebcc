//go:build linux && amd64

package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func skipIfRefused(t *testing.T, stderr string) {
	if strings.Contains(stderr, "the kernel does not let") {
		t.Skip(stderr)
	}
}

func TestTraceRunsAProgramOnEitherRuntime(t *testing.T) {
	program, file := compile(t, "testdata/busy.c"), filepath.Join(t.TempDir(), "trace.json")
	result := ferryTool(t, "trace", "--exact", "--json", file, "--", program, "500")
	skipIfRefused(t, result.stderr)
	assert.Regexp(t, `variables +words: `, result.requireSuccess(t).stderr)
	var report struct {
		Version int
		Sites   []struct {
			Name  string
			Count int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, file)), &report))
	counts := map[string]int{"version": report.Version}
	for _, s := range report.Sites {
		counts[s.Name] = s.Count
	}
	assert.Subset(t, counts, map[string]int{"version": 1, "shard insert": 8 * 500, "shard remove": 8 * 500})

	onLLVM := ferryTool(t, "trace", "--runtime", "LLVM", program, "20000").requireSuccess(t).stderr
	assert.Regexp(t, `wait at 0x\w+ in __tgt_target_kernel from busy.c:12 \(work\)`, onLLVM)
	assert.Regexp(t, `hold ≤ at 0x\w+ in __tgt_target_kernel from busy.c:12 \(work\)`, onLLVM)
}

func TestTraceTellsTheDirectivesOfOneLockApart(t *testing.T) {
	for debug, want := range map[string][]string{
		"-g":  {`begin_mapper \S*/testdata/two_directives.c:6`, `end_mapper \S*/testdata/two_directives.c:7`},
		"-g0": {`begin_mapper \S*/program\+0x`, `end_mapper \S*/program\+0x`},
	} {
		file := filepath.Join(t.TempDir(), "trace.json")
		result := ferryTool(t, "trace", "--runtime", "llvm", "--json", file, compile(t, "testdata/two_directives.c", debug))
		skipIfRefused(t, result.stderr)
		assert.Regexp(t, `at 0x\w+ in __tgt_target_data_end_mapper from \S+ \(main\)`, result.requireSuccess(t).stderr)
		var report struct {
			Sites []struct{ Entry, Caller string }
		}
		require.NoError(t, json.Unmarshal([]byte(readFile(t, file)), &report))
		for _, pattern := range want {
			assert.Regexp(t, pattern, fmt.Sprint(report.Sites))
		}
		assert.NotRegexp(t, `begin_mapper \S*:7|end_mapper \S*:6`, fmt.Sprint(report.Sites))
	}
}

// The program runs until its input ends, so it outlasts a tracer that detaches and one that is killed.
func TestTraceAttachesAndLeavesTheProgramRunning(t *testing.T) {
	for want, path := range map[string]string{"shard insert": built(t, "lib"), "in __tgt_target_kernel from busy.c:12": ""} {
		program := exec.CommandContext(t.Context(), compile(t, "testdata/busy.c"))
		program.Env = append(cleanEnvironment(), "LD_LIBRARY_PATH="+path)
		input, err := program.StdinPipe()
		require.NoError(t, err)
		output, err := program.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, program.Start())
		require.True(t, bufio.NewScanner(output).Scan())

		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			tracer := exec.CommandContext(t.Context(), built(t, "bin/ferry"), "trace", "--interval", "100ms", "-p", strconv.Itoa(program.Process.Pid))
			reports, err := tracer.StderrPipe()
			require.NoError(t, err)
			require.NoError(t, tracer.Start())
			lines := bufio.NewScanner(reports)
			for seen := 0; lines.Scan() && !strings.Contains(lines.Text(), want); seen++ {
				skipIfRefused(t, lines.Text())
				require.Less(t, seen, 5000, "no report has %q", want)
			}
			require.Contains(t, lines.Text(), want)
			require.NoError(t, tracer.Process.Signal(signal))
			_, err = io.Copy(io.Discard, reports)
			require.NoError(t, err)
			assert.Equal(t, signal == syscall.SIGINT, tracer.Wait() == nil)
		}
		require.NoError(t, input.Close())
		require.NoError(t, program.Wait())
	}
}

func TestTraceNamesWhatIsMissing(t *testing.T) {
	assert.Contains(t, ferryTool(t, "trace", "-p", "2147483647").stderr, "there is no process")
	assert.Contains(t, ferryTool(t, "trace").stderr, "name either")
	command := []string{built(t, "bin/ferry"), "trace", compile(t, "testdata/busy.c"), "1"}
	if syscall.Geteuid() == 0 {
		command = append([]string{"setpriv", "--bounding-set=-all"}, command...)
	}
	result := execute(t, nil, "", command...)
	assert.Regexp(t, "CAP_BPF|CONFIG_BPF", result.stderr)
	assert.Empty(t, result.stdout, "the program ran untraced")
}
