package findings

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/event"
)

func sarifOf(t *testing.T, r *Report) string {
	text, err := r.SARIF("v1", "/project", nil)
	require.NoError(t, err)
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, text))
	return compact.String()
}

func TestSARIFPlacesFindingsAndKeepsNamesAsText(t *testing.T) {
	r := reportOf(sample(), &Finding{Kind: Leak, IsNote: true, Variable: "{0}[1](2)", At: event.Line{File: "/opt/a b#/app", Offset: 16}})
	r.Suppressed = []*Finding{{Kind: BadFree}}
	log := sarifOf(t, r)
	assert.Contains(t, log, `"locations":[{"physicalLocation":{"artifactLocation":{"uri":"src/solver.c","uriBaseId":"SRCROOT"},"region":{"startLine":21}}}]`)
	assert.Contains(t, log, `"level":"note","locations":[{"physicalLocation":{"artifactLocation":{"uri":"file:///opt/a%20b%23/app"}}}],"message":{"text":"{{0}}[1\\](2)`)
	assert.Contains(t, log, `"fullyQualifiedName":"allocate"`)
	assert.Contains(t, log, "as a consequence, overrun")
	assert.NotContains(t, log, BadFree)
	assert.Contains(t, sarifOf(t, reportOf()), `"results":[]`)

	moved, fingerprint := sample(), regexp.MustCompile(`"ferryRule/v1":"[\w:]+"`)
	moved.At.Line++
	both := fingerprint.FindAllString(sarifOf(t, reportOf(moved, sample())), -1)
	assert.Equal(t, fingerprint.FindString(log), both[0])
	assert.NotEqual(t, both[0], both[1])
}

func TestJUnitHasACaseForEachFindingAndOneForTheRun(t *testing.T) {
	f, note := sample(), sample()
	f.Variable, note.Variable, note.IsNote, note.Consequences = "<a>&]]>\x00", "<a>&]]>\x00", true, nil
	r := reportOf(note, f)
	r.Suppressed = []*Finding{sample()}
	text, err := r.JUnit(policyOf(t), errors.New("the program exited with 3"))
	require.NoError(t, err)
	var read junitSuites
	require.NoError(t, xml.Unmarshal(text, &read))
	s := read.Suite
	assert.Equal(t, []int{4, 1, 1, 1}, []int{s.Tests, s.Failures, s.Skipped, s.Errors})
	assert.Equal(t, `stale: <a>&]]>\x00 in solver.c`, s.Cases[0].Name)
	assert.Equal(t, f.Text(false), s.Cases[0].Failure.Text)
	assert.Equal(t, s.Cases[0].Name+" (2)", s.Cases[1].Name)
	assert.Nil(t, s.Cases[1].Failure)
	assert.Contains(t, s.Cases[3].Output, "Checked 3 directives")
}
