//go:build linux && amd64

package test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProfileNamesTheNeedlessUploads(t *testing.T) {
	t.Parallel()
	program, timeline := compile(t, "testdata/mistakes.c", "-O0"), filepath.Join(t.TempDir(), "time line.json")
	page := ferryTool(t, "profile", "--timeline", timeline, program, "redundant").requireSuccess(t).stderr
	assert.Regexp(t, `duplicate upload of field\S* .* 199 .*mistakes.c:21\n`, page)
	assert.Regexp(t, `repeated allocation of field\S* .* 199 `, page)
	assert.NotContains(t, page, "duplicate upload of sum")
	assert.NotRegexp(t, `(duplicate|unused|round|repeated) \w+ of field`, ferryTool(t, "profile", program, "redundant", "fixed").requireSuccess(t).stderr)
	assert.Regexp(t, `unused upload of field.*mistakes.c:52`, ferryTool(t, "profile", program, "leak", "fixed").stderr)

	var events []struct{ Ph, Name string }
	require.NoError(t, json.Unmarshal([]byte(readFile(t, timeline)), &events))
	counts := map[string]int{}
	for _, e := range events {
		counts[e.Ph+" "+strings.Fields(e.Name)[0]]++
	}
	assert.Equal(t, map[string]int{
		"M process_name": 1, "M thread_name": 2, "X target": 200, "X kernel": 200, "X allocate": 400, "X upload": 400, "X download": 200, "X free": 400,
	}, counts)
}

func TestAProfileSurvivesAnAbort(t *testing.T) {
	t.Parallel()
	result := ferryTool(t, "profile", compile(t, "testdata/subtle.c"), "abort")
	assert.Equal(t, 134, result.status.ExitStatus())
	assert.Regexp(t, `update .* 1 .*subtle.c:45`, result.stderr)
	assert.NotContains(t, result.stderr, "without warning")
}
