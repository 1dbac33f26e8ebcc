//go:build !linux

package check

import "github.com/ferry/ferry/mapping"

func readHost(b *block, part Span, into []byte) bool {
	return b.entry != nil && copy(into, b.entry.Bytes(mapping.Range{Begin: mapping.HostAddr(part.Begin), End: mapping.HostAddr(part.End)})) > 0
}

func preferHugePages(Span) {}
