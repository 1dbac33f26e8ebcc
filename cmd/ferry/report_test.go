package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/profile"
)

func newJudge() *judge { return &judge{exitCode: usualExitCode} }

// The files in testdata are of each version of each format. Every later release must read them.
func TestStoredReportsOpen(t *testing.T) {
	for name, want := range map[string]string{"check": "error: leak: field", "profile": "duplicate upload of field", "trace": "lock hold"} {
		var text strings.Builder
		err := printMerged(&text, []string{"testdata/" + name + "-1.json"}, newJudge())
		assert.Equal(t, name == "check", err != nil, err)
		assert.Contains(t, text.String(), want)
	}
	require.ErrorContains(t, printMerged(io.Discard, []string{"testdata/check-1.json", "testdata/trace-1.json"}, newJudge()), `a report of "trace", not of check`)
}

func TestBothVersionsOfACheckMerge(t *testing.T) {
	var text strings.Builder
	require.Error(t, printMerged(&text, []string{"testdata/check-1.json", "testdata/check-2.json"}, newJudge()))
	assert.Regexp(t, `(?s)error: leak: field.*error: stale: u.*solver.c:80 in main.*Consequences.*Checked 6 directives, 4 launches.*version 1.*findings: 3,`, text.String())
}

func TestBothVersionsOfAProfileMerge(t *testing.T) {
	var alone, both strings.Builder
	require.NoError(t, printMerged(&alone, []string{"testdata/profile-2.json"}, newJudge()))
	assert.Regexp(t, `(?s)200 directives, .* elapsed.*called from redundant.*duplicate upload of field`, alone.String())
	require.NoError(t, printMerged(&both, []string{"testdata/profile-1.json", "testdata/profile-2.json"}, newJudge()))
	assert.Regexp(t, `(?s)400 directives in .* summed over threads.*version 1`, both.String())
}

func FuzzStoredReports(f *testing.F) {
	paths, err := filepath.Glob("testdata/*.json")
	require.NoError(f, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(text)
	}
	f.Add([]byte(`{"kind":"trace","version":1,"sites":[null,{"name":"\u001b","histogram":{"-5":1,"99999":1}}]}`))
	f.Add([]byte(`{"kind":"check","version":1,"findings":[null,{}]}`))
	f.Add([]byte(`{"kind":"check","version":2,"findings":[{"consequences":[null,{}]}],"suppressed":[null],"processes":[{"program":"\u001b"},{}]}`))
	f.Add([]byte(`{"kind":"profile","version":2}`))
	f.Add([]byte(`{"kind":"profile","version":1,"peakBytes":{"\u001b":1}}`))
	f.Fuzz(func(t *testing.T, contents []byte) {
		path := filepath.Join(t.TempDir(), "report.json")
		require.NoError(t, os.WriteFile(path, contents, 0o600))
		var text strings.Builder
		err := printMerged(&text, []string{path}, newJudge())
		if err == nil {
			assert.NotEmpty(t, text.String())
		}
		if sum, _, err := merge[profile.Report]([]string{path}, profile.Header); err == nil {
			assert.NoError(t, writePage(path+".html", sum))
		}
		assert.NotContains(t, fmt.Sprint(text.String(), err), "\x1b")
	})
}
