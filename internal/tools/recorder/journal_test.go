package recorder

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

func TestEachFindingIsOnDiskAtALinearCost(t *testing.T) {
	const total = 1000
	var made []*findings.Finding
	dir, rewritten := t.TempDir(), 0
	j := &journal{folder: openFolder(dir), failed: func(err error) { require.NoError(t, err) }, report: func() *findings.Report {
		rewritten += len(made)
		return &findings.Report{Findings: slices.Clone(made)}
	}}
	for line := range total {
		made = append(made, &findings.Finding{At: event.Line{Line: line}})
		j.add(made[line])
	}
	assert.Less(t, rewritten, 4*total)

	j.add(made[0]) // as from a thread that was overtaken by a rewrite
	path := filepath.Join(dir, processName+".json")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(text, `{"kind":"sta`...), 0o600))
	read, err := findings.ReadJournal(path)
	require.NoError(t, err)
	assert.Equal(t, made, read.Findings)
}
