//go:build !linux

package check

func readHost(b *block, part Span, into []byte) bool { return copy(into, b.hostBytes(part)) > 0 }

func preferHugePages(Span) {}
