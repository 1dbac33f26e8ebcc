//go:build linux && amd64 && cgo

package host

import (
	"debug/elf"
	"fmt"
	"slices"
)

// A layout tells an image's functions from whatever else the dynamic loader finds through it.
type layout struct {
	segments []elf.ProgHeader
	kinds    map[string]elf.SymType // of what it defines; none if its section headers are stripped
}

func (o *object) layout() layout {
	l := layout{kinds: map[string]elf.SymType{}}
	for _, segment := range o.file.Progs {
		if segment.Type == elf.PT_LOAD {
			l.segments = append(l.segments, segment.ProgHeader)
		}
	}
	for _, symbol := range o.symbols {
		if symbol.Section != elf.SHN_UNDEF {
			l.kinds[symbol.Name] = elf.ST_TYPE(symbol.Info)
		}
	}
	return l
}

// checkFunction takes a symbol's offset from the image's base. Constants may share a segment with code, and a label may have no kind.
func (l *layout) checkFunction(name string, offset uint64) error {
	kind, isOwn := l.kinds[name]
	i := slices.IndexFunc(l.segments, func(s elf.ProgHeader) bool { return offset-s.Vaddr < s.Memsz })
	switch {
	case kind == elf.STT_GNU_IFUNC, kind != elf.STT_OBJECT && i >= 0 && l.segments[i].Flags&elf.PF_X != 0:
		return nil
	case isOwn || i >= 0:
		return fmt.Errorf("%s is data of the image, not a function", name)
	}
	return fmt.Errorf("the image does not define %s: only a library that it uses does", name)
}
