package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func bench(args ...string) (string, error) {
	var text strings.Builder
	command := newCommand()
	command.SetArgs(args)
	command.SetOut(&text)
	command.SetErr(io.Discard)
	err := command.Execute()
	return text.String(), err
}

// The file is of the first version of the format. Every later release must read it.
func TestStoredResultsOpenAndUsersTextStaysText(t *testing.T) {
	stored, err := os.ReadFile("testdata/bench-1.json")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/in.json", []byte("\ufeff"+strings.ReplaceAll(string(stored), `"LLVM"`, `"<script>"`)), 0o600))
	text, err := bench("--from", dir+"/in.json", "--html", filepath.Join(dir, "page.html"))
	require.NoError(t, err)
	assert.Regexp(t, `2 +<script> .*×`, text)
	page, err := os.ReadFile(dir + "/page.html")
	require.NoError(t, err)
	assert.Contains(t, string(page), "<polyline")
	assert.NotRegexp(t, `<script|NaN|ZgotmplZ|https?:`, string(page))

	text, err = bench("--from", "testdata/bench-1.json", "--benchstat")
	require.NoError(t, err)
	assert.Regexp(t, `(?m)^BenchmarkContention/workload=churn/threads=2/side=ferry \d+ [\d.]+ ns/op `, text)
}

func FuzzStoredResults(f *testing.F) {
	stored, err := os.ReadFile("testdata/bench-1.json")
	require.NoError(f, err)
	f.Add(stored)
	f.Add([]byte(`{"kind":"bench","version":1,"results":[{"series":[{"points":[{"latencyNanoseconds":{"\u001b":1}}]}]}]}`))
	firstRates := regexp.MustCompile(`"opsPerSecond":\[[^]]*]`).Find(stored)
	for _, rates := range []string{"[1e308,1e308]", "[1e-308,1e-308]"} {
		f.Add(bytes.Replace(stored, firstRates, []byte(`"opsPerSecond":`+rates), 1))
	}
	f.Fuzz(func(t *testing.T, contents []byte) {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(dir+"/in.json", contents, 0o600))
		for _, form := range []string{"--html=" + dir + "/page.html", "--benchstat"} {
			text, err := bench("--from", dir+"/in.json", form)
			assert.NotContains(t, fmt.Sprint(text, err), "\x1b")
		}
		page, _ := os.ReadFile(dir + "/page.html")
		assert.NotContains(t, string(page), "<script")
		if notFinite := regexp.MustCompile(`NaN|Inf\b`); !notFinite.Match(contents) {
			assert.NotRegexp(t, notFinite, string(page))
		}
	})
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-w chrun": `no workload "chrun"`, "-t 0": "--threads", "--bytes 9-3": "--bytes", "--shared NaN": "--shared",
		"--table 0": "--table", "--runs 0": "--runs", "--from bench_test.go": "not one of ferry's",
	} {
		_, err := bench(strings.Fields(args)...)
		assert.ErrorContains(t, err, want)
	}
}

func TestShapesRunOnlyIfAskedFor(t *testing.T) {
	byDefault, err := chooseWorkloads(nil)
	require.NoError(t, err)
	shapes, err := chooseWorkloads([]string{"Shapes", "tiles"})
	require.NoError(t, err)
	assert.Len(t, shapes, 12)
	assert.ElementsMatch(t, workloads, append(byDefault, shapes...))
}

func TestTheMeanSaysWhatItCovers(t *testing.T) {
	ratios := map[string]float64{"present": 2, "tiles": 8, "data": 2, "update": 1000, "deep": 10}
	for names, want := range map[string]string{
		"tiles":             `^$`,
		"present":           `^Where the table bounds the work, ferry is 2.0 .* of present\)\.$`,
		"tiles data update": `^Overall, ferry is 4.0 .* 2 cases of tiles, data\)\. Left out.*: update\.$`,
		"present tiles":     `^Where .* 2.0 .*\nOverall, ferry is 4.0 .* of present, tiles\)\.$`,
		"present update":    `^Where .* 2.0 .* Left out.*: update\.$`,
		"update deep":       `^Overall, ferry is 100.0 .* of update, deep\)\.$`,
	} {
		var r report
		for name := range strings.FieldsSeq(names) {
			r.Results = append(r.Results, result{workload{Name: name}, []series{
				{Side: ours, Points: []point{{Rates: []float64{ratios[name]}}}}, {Side: llvm, Points: []point{{Rates: []float64{1}}}},
			}})
		}
		assert.Regexp(t, want, strings.Join(r.summary(), "\n"), names)
	}
}
