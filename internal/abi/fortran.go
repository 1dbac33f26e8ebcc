package abi

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// FlangsFile is what flang gives as the file of a data directive. A target region has no location at all.
const FlangsFile = "FIRModule"

// implicitSuffix ends the name of a component that flang maps unasked, whose parts it joins with dots.
const implicitSuffix = ".implicit_map"

// includedRow is what flang has for code from an included file: the compiler's own form of its place, and no name.
var includedRow = regexp.MustCompile(`^loc\([^"]*"(.*?)"(:\d+:\d+)`)

// A FortranName is a row's map name from flang. The place is that of a clause, a declaration or a statement nearby.
type FortranName struct {
	File         string
	Name         string // empty where flang has "unknown"
	Line, Column int
}

// ParseFortranName decodes ";file;variable;line;column;;", and reports false for clang's form, which has the
// file second. A file's name has a dot; a Fortran variable's has none, unless in a subscript.
func ParseFortranName(text string) (_ FortranName, isFortran bool) {
	if match := includedRow.FindStringSubmatch(text); match != nil {
		_, line, column := cutPosition(";" + strings.ReplaceAll(match[2], ":", ";"))
		return FortranName{File: match[1], Line: line, Column: column}, true
	}
	head, line, column := cutPosition(text)
	last := strings.LastIndex(head, ";")
	file, name := head[:max(last, 0)], head[last+1:]
	if parts, isImplicit := strings.CutSuffix(name, implicitSuffix); isImplicit {
		name = strings.ReplaceAll(parts, ".", "%")
	}
	if !strings.Contains(file, ".") || strings.ContainsAny(name, "./<") && !strings.HasSuffix(name, ")") {
		return FortranName{}, false
	} else if name == "unknown" {
		name = ""
	}
	return FortranName{file, name, line, column}, true
}

// Text returns the name as flang would have written it.
func (n FortranName) Text() string {
	return fmt.Sprintf(";%s;%s;%d;%d;;", n.File, cmp.Or(n.Name, "unknown"), n.Line, n.Column)
}

// Variable returns the name without subscripts and components.
func (n FortranName) Variable() string {
	return n.Name[:strings.IndexAny(n.Name+"%", "(%")]
}

// SpreadNames names the rows that flang has not, from the others of the same variable.
//
// An allocatable, a pointer or an assumed-shape array ends with three rows: its descriptor, the address in that, and
// its data. They are members of a row for the descriptor or the derived type. Only some of these have the name.
func SpreadNames(rows []FortranName, types []uint64) {
	const pointerAndObject, memberShift = 0x10, 48
	parentOf := func(i int) int { return int(types[i]>>memberShift) - 1 }
	for i := 2; i < len(rows); i++ {
		if types[i]&pointerAndObject != 0 && parentOf(i) >= 0 && parentOf(i-2) == parentOf(i) {
			name := cmp.Or(rows[i].Name, rows[i-2].Name)
			for j := i - 2; j <= i; j++ {
				rows[j].Name = cmp.Or(rows[j].Name, name)
			}
		}
	}
	for i := range rows {
		if parent := parentOf(i); 0 <= parent && parent < i {
			rows[parent].Name = cmp.Or(rows[parent].Name, withoutComponent(rows[i].Name))
		}
	}
	for i := range rows {
		if parent := parentOf(i); 0 <= parent && parent < i {
			rows[i].Name = cmp.Or(rows[i].Name, rows[parent].Name)
		}
	}
}

// withoutComponent returns grid(a%n) for grid(a%n)%u.
func withoutComponent(name string) string {
	depth := 0
	for i, c := range name {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == '%' && depth == 0:
			return name[:i]
		}
	}
	return name
}

// FortranFile returns the file of a directive at some line, or "" if its rows leave that in doubt.
func FortranFile(rows []FortranName, line int) (file string) {
	isDoubtful := false
	for _, row := range rows {
		if row.File == "" || strings.HasSuffix(row.File, ".mod") { // a variable of a module that was compiled apart
			continue
		} else if row.Line == line {
			return row.File
		}
		isDoubtful, file = isDoubtful || file != "" && file != row.File, row.File
	}
	if isDoubtful {
		return ""
	}
	return file
}
