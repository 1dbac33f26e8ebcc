package symbols

import (
	"fmt"
	"os"
	"strings"
)

// A Mapping is a part of a file in a process's memory.
type Mapping struct {
	Begin, End, Offset uint64
	Path               string
}

// Mappings reads a maps file of /proc. It returns nil if the process has ended.
func Mappings(maps string) (all []Mapping) {
	text, _ := os.ReadFile(maps)
	for line := range strings.Lines(string(text)) {
		if _, path, isFile := strings.Cut(strings.TrimSuffix(line, "\n"), "/"); isFile {
			m, access := Mapping{Path: "/" + path}, ""
			_, _ = fmt.Sscanf(line, "%x-%x %s %x", &m.Begin, &m.End, &access, &m.Offset)
			all = append(all, m)
		}
	}
	return all
}

// FileAt returns the file that has the byte at an address, and the byte's offset in it.
func FileAt(mappings []Mapping, address uint64) (path string, offset uint64, found bool) {
	for _, m := range mappings {
		if m.Begin <= address && address < m.End {
			return m.Path, m.Offset + address - m.Begin, true
		}
	}
	return "", 0, false
}
