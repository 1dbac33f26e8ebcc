package symbols

import (
	"cmp"
	"debug/dwarf"
	"path"
	"slices"
	"strings"
)

// debugInfo reads each unit of compilation when an address first falls in it.
type debugInfo struct {
	data    *dwarf.Data
	units   spans[*unit]
	inlined map[dwarf.Offset][]inlinedCall // by function
}

type unit struct {
	entry     *dwarf.Entry
	isRead    bool
	files     []*dwarf.LineFile
	lines     spans[position]
	functions spans[dwarf.Offset]
	kernels   map[string]dwarf.Offset // by their symbols; one that was inlined has no code of its own
}

type position struct {
	file *dwarf.LineFile
	line int
}

func (p position) frame() Frame {
	if p.file == nil || p.line == 0 {
		return Frame{}
	}
	return Frame{File: p.file.Name, Line: p.line}
}

func (d *debugInfo) index(data *dwarf.Data) {
	d.data, d.inlined = data, map[dwarf.Offset][]inlinedCall{}
	for reader := data.Reader(); ; reader.SkipChildren() {
		entry, _ := reader.Next()
		if entry == nil {
			break
		}
		u := &unit{entry: entry}
		for _, r := range d.ranges(entry) {
			d.units.add(r[0], r[1], u)
		}
	}
	d.units.sort()
}

// ranges takes a damaged list for an empty one, as all else here does with what it cannot read.
func (d *debugInfo) ranges(entry *dwarf.Entry) [][2]uint64 {
	ranges, _ := d.data.Ranges(entry)
	return ranges
}

// walk visits an entry's descendants in order. Unless visit returns true, it passes over that one's own.
func (d *debugInfo) walk(parent dwarf.Offset, visit func(*dwarf.Entry) bool) {
	reader := d.data.Reader()
	reader.Seek(parent)
	if entry, _ := reader.Next(); entry == nil || !entry.Children {
		return
	}
	for depth := 1; depth > 0; {
		switch entry, _ := reader.Next(); {
		case entry == nil:
			return
		case entry.Tag == 0:
			depth--
		case !visit(entry):
			reader.SkipChildren()
		case entry.Children:
			depth++
		}
	}
}

func (d *debugInfo) unitAt(address uint64) *unit {
	u, found := d.units.at(address)
	if found && !u.isRead {
		u.isRead, u.kernels = true, map[string]dwarf.Offset{}
		d.readLines(u)
		d.walk(u.entry.Offset, func(entry *dwarf.Entry) bool {
			if entry.Tag == dwarf.TagSubprogram {
				for _, r := range d.ranges(entry) {
					u.functions.add(r[0], r[1], entry.Offset)
				}
				if name, _ := entry.Val(dwarf.AttrName).(string); strings.HasPrefix(name, KernelPrefix) {
					u.kernels[name] = entry.Offset
				}
			}
			return true
		})
		u.functions.sort()
	}
	return u
}

// readLines makes an index, as LineReader.SeekPC is linear and misses functions that the linker has reordered.
func (d *debugInfo) readLines(u *unit) {
	table, _ := d.data.LineReader(u.entry)
	if table == nil {
		return
	}
	var row dwarf.LineEntry
	var at position
	isDropped := false
	for last := (dwarf.LineEntry{EndSequence: true}); table.Next(&row) == nil; last = row {
		if last.EndSequence {
			isDropped = row.Address == 0
		} else if !isDropped {
			u.lines.add(last.Address, row.Address, at)
		}
		if row.Line > 0 || last.EndSequence { // the optimizer gives no line to code that serves several
			at = position{row.File, row.Line}
		}
	}
	u.files = table.Files()
	u.lines.sort()
	u.mendPaths()
}

// mendPaths is for DWARF 5, in which package dwarf puts the compiler's folder before an absolute path, and not before others.
func (u *unit) mendPaths() {
	folder, _ := u.entry.Val(dwarf.AttrCompDir).(string)
	source, _ := u.entry.Val(dwarf.AttrName).(string)
	for _, file := range u.files {
		switch {
		case file == nil:
		case path.IsAbs(source) && file.Name == path.Join(folder, source):
			file.Name = source
		case !path.IsAbs(file.Name) && path.IsAbs(folder):
			file.Name = path.Join(folder, file.Name)
		}
	}
}

func (d *debugInfo) frames(address uint64) []Frame {
	u := d.unitAt(address)
	if u == nil {
		return []Frame{{}}
	}
	at, _ := u.lines.at(address)
	function, found := u.functions.at(address)
	if !found {
		return []Frame{at.frame()}
	}
	var frames []Frame
	for _, call := range slices.Backward(d.inlinedCalls(function, address)) {
		frames = append(frames, d.frameIn(call.Offset, at))
		file, _ := call.Val(dwarf.AttrCallFile).(int64)
		line, _ := call.Val(dwarf.AttrCallLine).(int64)
		if at = (position{}); uint64(file) < uint64(len(u.files)) {
			at = position{u.files[file], int(line)}
		}
	}
	return append(frames, d.frameIn(function, at))
}

type inlinedCall struct {
	entry  *dwarf.Entry
	ranges [][2]uint64
}

// inlinedCalls returns those that hold an address, the outermost first. It reads each function once, as main may hold a whole program.
func (d *debugInfo) inlinedCalls(function dwarf.Offset, address uint64) (calls []*dwarf.Entry) {
	all, isRead := d.inlined[function]
	if !isRead {
		d.walk(function, func(entry *dwarf.Entry) bool {
			if entry.Tag == dwarf.TagInlinedSubroutine {
				all = append(all, inlinedCall{entry, d.ranges(entry)})
			}
			return entry.Tag == dwarf.TagInlinedSubroutine || entry.Tag == dwarf.TagLexDwarfBlock
		})
		d.inlined[function] = all
	}
	for _, call := range all {
		if slices.ContainsFunc(call.ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] }) {
			calls = append(calls, call.entry)
		}
	}
	return calls
}

func (d *debugInfo) frameIn(function dwarf.Offset, at position) Frame {
	frame := at.frame()
	name, symbol := d.text(function, dwarf.AttrName), d.text(function, dwarf.AttrLinkageName)
	frame.Function, frame.IsPart = Function(cmp.Or(symbol, name))
	if frame.Function == symbol && name != "" { // Fortran adds an underscore
		frame.Function = name
	}
	return frame
}

// text returns an entry's attribute, which may be in the entry that it is an instance or the definition of.
func (d *debugInfo) text(offset dwarf.Offset, attribute dwarf.Attr) string {
	const maxLinks = 4
	reader := d.data.Reader()
	for range maxLinks {
		reader.Seek(offset)
		entry, _ := reader.Next()
		if entry == nil {
			break
		} else if text, found := entry.Val(attribute).(string); found {
			return text
		}
		var found bool
		if offset, found = cmp.Or(entry.Val(dwarf.AttrAbstractOrigin), entry.Val(dwarf.AttrSpecification)).(dwarf.Offset); !found {
			break
		}
	}
	return ""
}
