//go:build linux && amd64

package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReportsSurviveAChangeOfUser(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	ferry, program := built(t, "bin/ferry"), compile(t, "testdata/processes.c")
	private := t.TempDir()
	require.NoError(t, os.Chmod(private, 0o700))
	for change, temporary := range map[string]string{"setuid": private, "setuid-first": "/tmp", "closed": "/tmp"} {
		env := []string{"TMPDIR=" + temporary}
		assert.Contains(t, execute(t, env, "", ferry, "check", program, change).stderr, "findings: 2,", change)
		assert.Contains(t, execute(t, env, "", ferry, "profile", program, change).stderr, "3 directives", change)
	}
}

func TestOtherUsersCannotFindTheFolderOfReports(t *testing.T) {
	t.Parallel()
	lines := strings.Fields(ferryTool(t, "check", "sh", "-c", `echo "$_FERRY_CHECK_DIR"; stat -c %a "$_FERRY_CHECK_DIR/.."`).stdout)
	require.Len(t, lines, 2)
	assert.Regexp(t, `^\w{26,}$`, filepath.Base(lines[0]))
	assert.Equal(t, "711", lines[1])
	assert.NoDirExists(t, filepath.Dir(lines[0]))
}

func TestFindingsNameTheirProcessAmongSeveral(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/processes.c")
	assert.Regexp(t, `first: .*\n  In program \(pid \d+\) and helper \(pid \d+\)\n`, ferryTool(t, "check", program, "child").stderr)
	ranks := ferryTool(t, "check", "sh", "-c", `PMI_RANK=0 "$0" exit-at-once; PMI_RANK=1 "$0" alone`, program).stderr
	assert.Regexp(t, `first: .*\n  In program \(pid \d+, rank 1\)\n`, ranks)
	alone := ferryTool(t, "check", program, "clearenv").stderr
	assert.Contains(t, alone, "findings: 2,")
	assert.NotRegexp(t, "pid|ended without", alone)
}

func TestAPromptExitKeepsEachFindingAndSaysWhatItLoses(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/processes.c")
	assert.Contains(t, ferryTool(t, "check", program, "many").stderr, "findings: 34,")
	report := ferryTool(t, "check", "--fail-on", "no-offload", program, "exit-at-once").requireSuccess(t).stderr
	assert.Contains(t, report, "A process ended without unloading")
}
