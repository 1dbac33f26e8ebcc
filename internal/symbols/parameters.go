package symbols

import (
	"debug/dwarf"
	"slices"
)

var aggregates = []dwarf.Tag{dwarf.TagArrayType, dwarf.TagStructType, dwarf.TagPointerType}

// AggregateParameters returns the names of a kernel's arrays, structures and pointers, in
// the order of its parameters. The kernel was compiled together with the code at an address.
func (f *File) AggregateParameters(address uint64, kernel string) (names []string) {
	d := &f.debug
	u := d.unitAt(address)
	if u == nil {
		return nil
	}
	offset, found := u.kernels[kernel]
	if !found {
		return nil
	}
	types := d.data.Reader()
	d.walk(offset, func(entry *dwarf.Entry) bool {
		name, _ := entry.Val(dwarf.AttrName).(string)
		if at, hasType := entry.Val(dwarf.AttrType).(dwarf.Offset); hasType && entry.Tag == dwarf.TagFormalParameter && name != "" {
			types.Seek(at)
			if kind, _ := types.Next(); kind != nil && slices.Contains(aggregates, kind.Tag) {
				names = append(names, name)
			}
		}
		return false
	})
	return names
}
