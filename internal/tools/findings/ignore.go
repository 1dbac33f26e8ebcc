package findings

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ParseRule returns the test for the findings that a rule silences: a kind, "notes", or FILE:LINE.
func ParseRule(rule string) (func(*Finding) bool, error) {
	kind := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(rule)), "_", "-")
	if Repairs[kind] != "" || kind == "notes" {
		return func(f *Finding) bool { return f.Kind == kind || f.IsNote && kind == "notes" }, nil
	}
	colon := strings.LastIndex(rule, ":")
	line, err := strconv.Atoi(strings.TrimSpace(rule[colon+1:]))
	if colon < 1 || err != nil || line < 1 {
		return nil, fmt.Errorf("%q is neither FILE:LINE, nor notes, nor one of %s", rule, strings.Join(slices.Sorted(maps.Keys(Repairs)), ", "))
	}
	file := strings.TrimSpace(rule[:colon])
	return func(f *Finding) bool { return f.At.Line == line && isSameFile(f.At.File, file) }, nil
}

// isSameFile lets either path be the longer: a compiler records one as it was given.
func isSameFile(a, b string) bool {
	a, b = filepath.Clean("/"+a), filepath.Clean("/"+b)
	return strings.HasSuffix(a, b) || strings.HasSuffix(b, a)
}
