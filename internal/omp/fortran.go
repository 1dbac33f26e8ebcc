package omp

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// flang leaves many rows without a name: the data behind a descriptor, and all that a region maps implicitly.
// Such a directive is given another column of names.

// fortranNames is what is known of a directive's names before it runs.
type fortranNames struct {
	rows       []abi.FortranName
	labels     []uintptr
	isComplete bool
}

// readFortranNames returns nil for a directive that clang has compiled.
func readFortranNames(maps *abi.Maps) (rows []abi.FortranName) {
	for i := range int(maps.Count) {
		if name, isFortran := abi.ParseFortranName(raw.String(maps.Name(i))); isFortran {
			if rows == nil {
				rows = make([]abi.FortranName, maps.Count)
			}
			rows[i] = name
		} else if abi.ReadName(maps.Name(i)) != "" {
			return nil
		}
	}
	return rows
}

// nameRows replaces the names of a directive from flang. The call must have names.
func (d *directive) nameRows(call *abi.Call) {
	call.Maps.Names = d.names // a long directive comes here for each of its parts
	known := &d.cache().columns[slotOf(call.Maps.Names)]
	if known.address != call.Maps.Names || known.count != call.Maps.Count {
		*known = knownColumn{call.Maps.Names, call.Maps.Count, d.fortranNamesOf(call)}
	}
	if d.isFortran = known.names != nil; !d.isFortran {
		return
	}
	labels := known.names.labels
	if !known.names.isComplete && d.Site != nil {
		labels = d.nameByAddresses(known.names, &call.Maps)
	}
	call.Maps.Names = uintptr(unsafe.Pointer(&labels[0]))
}

func (d *directive) fortranNamesOf(call *abi.Call) *fortranNames {
	r, maps := d.runtime, &call.Maps
	if names, found := r.columns.Load(maps.Names); found && (names == nil || len(names.rows) == int(maps.Count)) {
		return names
	}
	var names *fortranNames
	if rows := readFortranNames(maps); rows != nil {
		_, _, _, types := maps.Columns()
		if abi.SpreadNames(rows, types); r.keepsStacks && call.Directive == abi.Target {
			d.nameParameters(rows, maps)
			abi.SpreadNames(rows, types)
		}
		names = &fortranNames{rows: rows, isComplete: true}
		for i, row := range rows {
			names.labels = append(names.labels, r.labelOf(row))
			names.isComplete = names.isComplete && !lacksName(row, types[i])
		}
	}
	r.columns.Store(maps.Names, names)
	return names
}

func lacksName(row abi.FortranName, bits uint64) bool {
	return row.Name == "" && row.File != "" && !mapping.Type(bits).Has(mapping.Literal)
}

// labelOf returns the address of a map name that lasts as long as the process.
func (r *Runtime) labelOf(name abi.FortranName) uintptr {
	if name.File == "" {
		return 0
	}
	text, found := r.labels.Load(name)
	if !found {
		text, _ = r.labels.LoadOrStore(name, &append([]byte(name.Text()), 0)[0])
	}
	return uintptr(unsafe.Pointer(text))
}

// nameParameters takes names from the debugging information of the region's host version. That has its arrays and
// derived types in order, but for static ones, and without their numbers. So it is used only if none is missing.
func (d *directive) nameParameters(rows []abi.FortranName, maps *abi.Maps) {
	bases, _, _, types := maps.Columns()
	names := event.AggregateParameters(d.caller, d.kernel.Name())
	var nameless []int
	for i, row := range rows {
		if isParameter := mapping.Type(types[i]).Has(mapping.TargetParam); isParameter && lacksName(row, types[i]) {
			nameless = append(nameless, i)
		} else if isParameter {
			names = slices.DeleteFunc(names, func(name string) bool { return name == row.Variable() })
		}
	}
	if len(nameless) > len(names) {
		nameless = slices.DeleteFunc(nameless, func(i int) bool { return d.runtime.fileAt(bases[i]) != nil })
	}
	for n := 0; len(nameless) == len(names) && n < len(names); n++ {
		rows[nameless[n]].Name = names[n]
	}
}

// nameByAddresses holds only for this time: a dummy argument may be another variable at the next.
func (d *directive) nameByAddresses(names *fortranNames, maps *abi.Maps) []uintptr {
	_, begins, _, types := maps.Columns()
	d.renamed.rows, d.renamed.labels = append(d.renamed.rows[:0], names.rows...), append(d.renamed.labels[:0], names.labels...)
	rows, labels := d.renamed.rows, d.renamed.labels
	for i := range rows {
		if lacksName(rows[i], types[i]) {
			rows[i].Name = d.nameAt(mapping.HostAddr(begins[i]))
		}
	}
	abi.SpreadNames(rows, types)
	for i, row := range rows {
		if i > 0 && row.Name == rows[i-1].Name {
			labels[i] = labels[i-1] // an array has five rows
		} else if row.Name != names.rows[i].Name {
			labels[i] = d.runtime.labelOf(row)
		}
	}
	return labels
}

// nameComponents does for a mapper's rows what abi.SpreadNames does. Those that are left take the name of the mapped variable.
func (d *directive) nameComponents(components []mapping.Row) {
	for i := range components {
		if row := &components[i]; d.Origin(row.Label, mapping.Range{}).String() == "" {
			if row.Label = 0; i >= 2 && row.Type.Has(mapping.PtrAndObj) {
				row.Label = components[i-2].Label
			}
		}
	}
}

// nameAt returns the name by which an address was mapped, or else that of the static variable there, or "".
func (d *directive) nameAt(address mapping.HostAddr) string {
	if e := d.device.Table().At(address); e != nil && e.Origin().String() != "" {
		return e.Origin().Name
	} else if d.runtime.fileAt(uintptr(address)) != nil {
		return event.VariableAt(uintptr(address))
	}
	return ""
}
