// Package stored writes and reads the versioned JSON reports of ferry's tools.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Header starts each file.
type Header struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	Rank    *int   `json:"rank,omitempty"` // under MPI
}

// Write writes a report as JSON.
func Write(path string, report any) error {
	text, err := json.MarshalIndent(report, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o666)
}

// A File is a report that is yet to be decoded.
type File struct {
	Header
	Path string
	text []byte
}

// AsUTF8 decodes what an editor may have saved with a byte-order mark, or as UTF-16.
func AsUTF8(contents []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), contents)
	return text, err
}

// Open reads a file.
func Open(path string) (*File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse is Open for a file's contents.
func Parse(path string, text []byte) (f *File, err error) {
	f = &File{Path: path}
	if f.text, err = AsUTF8(text); err == nil {
		err = json.Unmarshal(f.text, &f.Header)
	}
	if err == nil && (f.Kind == "" || f.Version < 1) {
		err = errors.New("it has no kind or no version")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not one of ferry's JSON reports: %w", path, err)
	}
	return f, nil
}

// Decode decodes a file of the given kind, and at most of the given version.
func (f *File) Decode(want Header, into any) error {
	switch {
	case f.Kind != want.Kind:
		return fmt.Errorf("%s is a report of %q, not of %s", f.Path, f.Kind, want.Kind)
	case f.Version > want.Version:
		return fmt.Errorf("%s has version %d of its format, and this release of ferry reads up to %d", f.Path, f.Version, want.Version)
	}
	if err := json.Unmarshal(f.text, into); err != nil {
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // it repeats a bad key as the file has it
			mismatch.Value = strings.Trim(strconv.QuoteToGraphic(mismatch.Value), `"`)
		}
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return nil
}
