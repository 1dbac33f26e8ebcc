package event

import (
	"fmt"

	"github.com/ferry/ferry/internal/abi"
)

// A Place is a directive or a call in the program, however often it runs.
type Place struct {
	What     string
	Location abi.Location
	Caller   uintptr // only if the Location is unknown
	binary   *binary // that held the Caller at the time, if that is known
}

var actionNames = [...]string{Enter: "enter data", Exit: "exit data", Update: "update", Region: "target"}

// Place returns the site's place.
func (s *Site) Place() Place {
	p := Place{What: s.Routine, Location: s.Location}
	if s.Action != Routine {
		p.What = actionNames[s.Action]
	}
	if !s.Location.Known() {
		if p.Caller = s.Caller; s.Stack != nil && len(s.Stack.binaries) > 0 {
			p.Caller, p.binary = s.Stack.Returns[0], s.Stack.binaries[0]
		}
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

// Lines finds the lines of this process's places and stacks. All share what any has read.
type Lines struct{}

// Of returns a place's line.
func (*Lines) Of(p Place) Line {
	if p.Caller == 0 {
		return Line{What: p.What, File: p.Location.File, Line: p.Location.Line}
	}
	if p.binary == nil {
		p.binary = binaryAt(p.Caller)
	}
	line := p.binary.callsAt(p.Caller)[0].Line
	line.What, line.Function = p.What, ""
	return line
}
