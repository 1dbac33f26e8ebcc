package event

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"os"
	"strings"

	"github.com/ferry/ferry/internal/abi"
)

// A Place is a directive or a call in the program, however often it runs.
type Place struct {
	What     string
	Location abi.Location
	Caller   uintptr // only if the Location is unknown
}

var actionNames = [...]string{Enter: "enter data", Exit: "exit data", Update: "update", Region: "target"}

// Place returns the site's place.
func (s *Site) Place() Place {
	p := Place{What: s.Routine, Location: s.Location}
	if s.Action != Routine {
		p.What = actionNames[s.Action]
	}
	if !s.Location.Known() {
		p.Caller = s.Caller
	}
	return p
}

// A Line is a Place as reports give it. Without debugging information, File is a binary and Line is 0.
type Line struct {
	What   string `json:"what"`
	File   string `json:"file"`
	Line   int    `json:"line"`
	Offset uint64 `json:"offset,omitempty"` // in the binary

	Function string `json:"function,omitempty"` // only in a stack
}

// Where returns the file and the line.
func (l Line) Where() string {
	if l.Line == 0 {
		return abi.Printable(fmt.Sprintf("%s+%#x", l.File, l.Offset))
	}
	return abi.Printable(fmt.Sprintf("%s:%d", l.File, l.Line))
}

// Lines finds the lines of this process's places, and remembers them. It is not safe for concurrent use.
type Lines struct {
	known    map[uintptr]Line
	binaries map[string]*binary
}

type binary struct {
	segments []*elf.Prog
	debug    *dwarf.Data
}

// Of returns a place's line.
func (l *Lines) Of(p Place) Line {
	if p.Caller == 0 {
		return Line{What: p.What, File: p.Location.File, Line: p.Location.Line}
	}
	if l.known == nil {
		l.known, l.binaries = map[uintptr]Line{}, map[string]*binary{}
	}
	line, known := l.known[p.Caller]
	if !known {
		line = l.find(uint64(p.Caller) - 1) // a return address may be on the next line
		l.known[p.Caller] = line
	}
	line.What = p.What
	return line
}

func (l *Lines) find(address uint64) Line {
	maps, _ := os.ReadFile("/proc/thread-self/maps") // the process's own is empty once its main thread has ended
	for text := range strings.Lines(string(maps)) {
		var begin, end, offset uint64
		var access string
		_, path, _ := strings.Cut(strings.TrimSuffix(text, "\n"), "/")
		if _, _ = fmt.Sscanf(text, "%x-%x %s %x", &begin, &end, &access, &offset); begin <= address && address < end {
			return l.binary("/" + path).lineAt(Line{File: "/" + path, Offset: address - begin + offset})
		}
	}
	return Line{File: "unknown", Offset: address}
}

func (l *Lines) binary(path string) *binary {
	if l.binaries[path] == nil {
		b := new(binary)
		if file, err := elf.Open(path); err == nil {
			b.segments = file.Progs
			b.debug, _ = file.DWARF()
			_ = file.Close()
		}
		l.binaries[path] = b
	}
	return l.binaries[path]
}

func (b *binary) lineAt(raw Line) Line {
	for _, s := range b.segments {
		if b.debug == nil || s.Type != elf.PT_LOAD || raw.Offset-s.Off >= s.Filesz {
			continue
		}
		var entry dwarf.LineEntry
		pc := raw.Offset - s.Off + s.Vaddr
		if unit, err := b.debug.Reader().SeekPC(pc); err == nil {
			if table, _ := b.debug.LineReader(unit); table != nil && table.SeekPC(pc, &entry) == nil && entry.Line > 0 {
				return Line{File: entry.File.Name, Line: entry.Line}
			}
		}
	}
	return raw
}
