package findings

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
)

// ReadJournal reads what a process has left for ferry check: a line of JSON with its report,
// and then a line for each finding that it has made since.
func ReadJournal(path string) (*Report, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	r := new(Report)
	if err := json.Unmarshal(first, r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	known := map[string]bool{} // another thread may have written the report between a finding and its line
	for _, cause := range withoutNulls(r.Findings) {
		known[cause.identity()] = true
		for _, f := range withoutNulls(cause.Consequences) {
			known[f.identity()] = true
		}
	}
	for line := range bytes.Lines(rest) {
		if f := new(Finding); json.Unmarshal(line, f) == nil && !known[f.identity()] { // death may have cut the last line short
			r.Findings = append(r.Findings, f)
		}
	}
	return r, nil
}
