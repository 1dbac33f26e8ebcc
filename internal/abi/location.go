package abi

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ferry/ferry/internal/raw"
)

// A Location is a place in the program's source. Without -g it is the zero Location.
type Location struct {
	File         string
	Line, Column int
}

// Known reports whether the compiler recorded the place.
func (l Location) Known() bool { return l.File != "" }

func (l Location) String() string {
	if !l.Known() {
		return "unknown:0:0"
	}
	return fmt.Sprintf("%s:%d:%d", l.File, l.Line, l.Column)
}

type ident struct {
	_      [4]int32
	source uintptr
}

// ReadLocation decodes the ident at address, which may be 0.
func ReadLocation(address uintptr) Location {
	if address == 0 {
		return Location{}
	}
	return ParseLocation(raw.String(raw.Pointer[ident](address).source))
}

// ParseLocation decodes ";file;function;line;column;;".
func ParseLocation(text string) Location {
	head, line, column := cutPosition(text)
	// A path may hold a semicolon; a function's name does not.
	file := head[:max(strings.LastIndex(head, ";"), 0)]
	if file == "" || file == "unknown" && line == 0 {
		return Location{}
	}
	return Location{Printable(file), line, column}
}

// ReadName returns the variable or expression that the map name at address holds.
func ReadName(address uintptr) string { return ParseName(raw.String(address)) }

// ParseName decodes clang's ";expression;file;line;column;;", and flang's form.
func ParseName(text string) string {
	if row, isFortran := ParseFortranName(text); isFortran {
		return Printable(row.Name)
	}
	head, _, _ := cutPosition(text)
	name, _, _ := strings.Cut(head, ";")
	if name == "unknown" && head == "unknown;unknown" {
		return ""
	}
	return Printable(name)
}

// cutPosition splits ";head;line;column;;".
func cutPosition(text string) (head string, line, column int) {
	fields := strings.Split(strings.TrimSuffix(strings.TrimPrefix(text, ";"), ";;"), ";")
	if len(fields) < 3 {
		return fields[0], 0, 0
	}
	line, _ = strconv.Atoi(fields[len(fields)-2])
	column, _ = strconv.Atoi(fields[len(fields)-1])
	return strings.Join(fields[:len(fields)-2], ";"), line, column
}

// Printable escapes what a terminal or a log reader would act on, so that a
// user's text stays text.
func Printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	quoted := strconv.QuoteToGraphic(text)
	return quoted[1 : len(quoted)-1]
}
