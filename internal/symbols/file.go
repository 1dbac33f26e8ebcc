package symbols

import (
	"cmp"
	"debug/elf"
	"io"
	"math"
	"slices"
	"sort"
)

// A Frame is a place in one function. What the file does not tell is empty.
type Frame struct {
	Function string
	IsPart   bool // see the function Function
	File     string
	Line     int
}

// A File has what an ELF file tells of its code. The zero File tells nothing. It is not safe for concurrent use.
type File struct {
	segments             []elf.ProgHeader
	functions, variables spans[string]
	debug                debugInfo
}

// Read takes all that it needs of a file, which may then be closed.
func Read(contents io.ReaderAt) (*File, error) {
	file, err := elf.NewFile(contents)
	if err != nil {
		return nil, err
	}
	f := new(File)
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			f.segments = append(f.segments, segment.ProgHeader)
		}
	}
	table, err := file.Symbols()
	if err != nil {
		table, _ = file.DynamicSymbols() // a stripped library still has these
	}
	for _, symbol := range table {
		if kind := elf.ST_TYPE(symbol.Info); kind == elf.STT_FUNC {
			f.functions.add(symbol.Value, symbol.Value+symbol.Size, symbol.Name)
		} else if kind == elf.STT_OBJECT {
			f.variables.add(symbol.Value, symbol.Value+symbol.Size, symbol.Name)
		}
	}
	f.variables.sort()
	f.functions.sort()
	if data, err := file.DWARF(); err == nil {
		f.debug.index(data)
	}
	return f, nil
}

// Start returns the address, as the file counts them, of the first byte that is loaded.
func (f *File) Start() uint64 {
	if len(f.segments) == 0 {
		return 0
	}
	return f.segments[0].Vaddr
}

// Address returns the address of the byte at an offset in the file, or one at which there is nothing.
func (f *File) Address(offset uint64) uint64 {
	for _, s := range f.segments {
		if offset-s.Off < s.Filesz {
			return offset - s.Off + s.Vaddr
		}
	}
	return math.MaxUint64
}

// Frames returns the function of the code at an address, and then each into which that was inlined. There is at least one.
func (f *File) Frames(address uint64) []Frame {
	frames := f.debug.frames(address)
	// The symbol has the scopes that -gline-tables-only leaves out.
	if symbol, found := f.functions.at(address); found {
		outermost := &frames[len(frames)-1]
		if name, isPart := Function(symbol); outermost.Function == "" || name != symbol {
			outermost.Function, outermost.IsPart = name, isPart
		}
	}
	return frames
}

// VariableAt returns the name of the static variable that holds an address, or "".
func (f *File) VariableAt(address uint64) string {
	symbol, _ := f.variables.at(address)
	return Variable(symbol)
}

// BytesLeft returns the bytes from an address to the end of the static variable that holds it, or 0.
func (f *File) BytesLeft(address uint64) uint64 {
	if s := f.variables.around(address); s != nil {
		return s.end - address
	}
	return 0
}

// spans finds values by ranges of addresses, once it is sorted. Ranges that overlap must be equal.
type spans[V any] []span[V]

type span[V any] struct {
	begin, end uint64
	value      V
}

// add leaves out code that the linker has dropped, which it puts at 0.
func (s *spans[V]) add(begin, end uint64, value V) {
	if 0 < begin && begin < end {
		*s = append(*s, span[V]{begin, end, value})
	}
}

func (s spans[V]) sort() {
	slices.SortStableFunc(s, func(a, b span[V]) int { return cmp.Compare(a.begin, b.begin) })
}

func (s spans[V]) around(address uint64) *span[V] {
	i := sort.Search(len(s), func(i int) bool { return s[i].begin > address }) - 1
	if i < 0 || address >= s[i].end {
		return nil
	}
	return &s[i]
}

func (s spans[V]) at(address uint64) (value V, found bool) {
	if around := s.around(address); around != nil {
		return around.value, true
	}
	return value, false
}
