// Package stored reads the versioned JSON files that ferry's tools write.
package stored

import (
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read decodes a file whose version is at most the given one. An editor may have
// saved it with a byte-order mark, or as UTF-16.
func Read(path string, version int, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := Decode(text, version, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Decode is Read for a file's contents.
func Decode(text []byte, version int, into any) error {
	var header struct{ Version int }
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err == nil {
		err = json.Unmarshal(text, &header)
	}
	switch {
	case err != nil:
		return fmt.Errorf("not one of ferry's JSON files: %w", err)
	case header.Version < 1:
		return fmt.Errorf("not one of ferry's JSON files: its version is %d or missing", header.Version)
	case header.Version > version:
		return fmt.Errorf("its format has version %d, and this release of ferry reads up to %d", header.Version, version)
	}
	return json.Unmarshal(text, into)
}
