package findings

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tools/event"
)

// A rule is one entry of a suppression file. A finding must match each part that it has.
type rule struct {
	kind      pattern
	onlyNotes bool

	variable, file     pattern
	line               int
	functions, mappers []pattern // the innermost calls of the directive's stack, and of the one that mapped the variable

	origin string // its file and line
}

// ruleFor returns the narrowest rule that still matches f when its lines move.
func ruleFor(f *Finding) *rule {
	r := &rule{kind: pattern{f.Kind}, onlyNotes: f.IsNote, variable: pattern{f.Variable}, file: pattern{filepath.Base(f.At.File)}}
	for _, name := range ownFunctions(f.ownStack()) {
		r.functions = append(r.functions, pattern{name})
	}
	for _, name := range ownFunctions(f.MappedBy) {
		r.mappers = append(r.mappers, pattern{name})
	}
	return r
}

// ownStack prefers the directive's, since which statement of a kernel comes first depends on its threads.
// A statement's starts at the finding's line, past whichever routine of a library has made the access.
func (f *Finding) ownStack() []event.Line {
	if len(f.Stack) > 0 {
		return f.Stack
	}
	return f.Access[max(slices.IndexFunc(f.Access, func(frame event.Line) bool { return isSameLine(frame, f.At) }), 0):]
}

// ownFunctions leaves out recursion, and the insides of the standard libraries, which differ between machines.
func ownFunctions(stack []event.Line) (names []string) {
	for _, frame := range stack {
		if name := frame.Function; name != "" && !strings.HasPrefix(name, "__") && !strings.HasPrefix(name, "std::") {
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

func (r *rule) matches(f *Finding) bool {
	return r.kind.matches(f.Kind) && (f.IsNote || !r.onlyNotes) && r.variable.matches(f.Variable) &&
		(r.line == 0 || r.line == f.At.Line) && r.file.matchesFile(f.At.File) &&
		startsStack(r.functions, ownFunctions(f.ownStack())) && startsStack(r.mappers, ownFunctions(f.MappedBy))
}

// anyCalls stands for any number of calls in a stack.
var anyCalls = pattern{"..."}

func startsStack(patterns []pattern, names []string) bool {
	switch {
	case len(patterns) == 0:
		return true
	case slices.Equal(patterns[0], anyCalls):
		return startsStack(patterns[1:], names) || len(names) > 0 && startsStack(patterns, names[1:])
	}
	return len(names) > 0 && patterns[0].matches(names[0]) && startsStack(patterns[1:], names[1:])
}

// A pattern holds the texts between its wildcards. An empty one matches all.
type pattern []string

func (p pattern) matches(text string) bool {
	if len(p) < 2 {
		return len(p) == 0 || p[0] == text
	}
	rest, found := strings.CutPrefix(text, p[0])
	for _, middle := range p[1 : len(p)-1] {
		if found {
			_, rest, found = strings.Cut(rest, middle)
		}
	}
	return found && strings.HasSuffix(rest, p[len(p)-1])
}

// matchesFile tries each of a path's ends, as a checkout may be anywhere.
func (p pattern) matchesFile(path string) bool {
	if len(p) == 1 {
		return isSameFile(p[0], path)
	}
	for hasMore := true; hasMore; _, path, hasMore = strings.Cut(path, "/") {
		if p.matches(path) {
			return true
		}
	}
	return false
}

// isSameFile lets either path be the longer: a compiler records one as it was given.
func isSameFile(a, b string) bool {
	a, b = filepath.Clean("/"+a), filepath.Clean("/"+b)
	return strings.HasSuffix(a, b) || strings.HasSuffix(b, a)
}
