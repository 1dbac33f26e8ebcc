//go:build !linux

package check

import (
	"bytes"

	"github.com/ferry/ferry/mapping"
)

func readHost(e *mapping.Entry) []byte { return bytes.Clone(e.Bytes(e.Range())) }
