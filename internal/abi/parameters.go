package abi

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"
)

// A Parameter is one of a region's own, as the debugging information has it.
type Parameter struct {
	Name string
	Kind ParameterKind
	Size uintptr // of an Integer or a Float
}

// ParameterKind says what a kernel makes of a word.
type ParameterKind uint8

// The kinds of parameter.
const (
	Undescribed ParameterKind = iota
	Address
	Integer
	Float
)

func (p Parameter) String() string {
	switch p.Kind {
	case Address:
		return p.Name + " address"
	case Integer:
		return fmt.Sprint(p.Name, " int", 8*p.Size)
	case Float:
		return fmt.Sprint(p.Name, " float", 8*p.Size)
	}
	return p.Name
}

// describeParameters prefers the function that -g puts within each kernel, whose parameters have the variables' own
// types. The optimizer may drop that one, and the kernel itself has every scalar as a word.
func describeParameters(data *dwarf.Data, regions map[string]*Region) {
	reader := data.Reader()
	for entry, _ := reader.Next(); entry != nil; entry, _ = reader.Next() {
		if entry.Tag != dwarf.TagSubprogram || !entry.Children {
			continue
		}
		name, _ := cmp.Or(entry.Val(dwarf.AttrLinkageName), entry.Val(dwarf.AttrName)).(string)
		symbol, isInner := strings.CutSuffix(name, "_debug__")
		if region := regions[symbol]; region != nil && (isInner || region.Parameters == nil) {
			all := parametersAt(data, reader, isInner)
			// With only line tables, even the runtime's is missing.
			if i := slices.IndexFunc(all, func(p Parameter) bool { return p.Name == "dyn_ptr" }); i >= 0 {
				region.Parameters = slices.Delete(all, i, i+1)
			}
		}
	}
}

func parametersAt(data *dwarf.Data, reader *dwarf.Reader, hasScalarTypes bool) (all []Parameter) {
	for entry, _ := reader.Next(); entry != nil && entry.Tag == dwarf.TagFormalParameter; entry, _ = reader.Next() {
		name, _ := entry.Val(dwarf.AttrName).(string)
		kind, size := kindOf(data, entry)
		if kind != Address && !hasScalarTypes {
			kind = Undescribed
		}
		all = append(all, Parameter{Printable(cmp.Or(name, "_")), kind, size})
	}
	return all
}

// kindOf looks through qualifiers and typedefs. Package dwarf would read all of a pointee's type, and knows no references.
func kindOf(data *dwarf.Data, entry *dwarf.Entry) (_ ParameterKind, size uintptr) {
	const maxDepth, boolean, float, signed, unsignedChar = 32, 2, 4, 5, 8
	reader := data.Reader()
	for range maxDepth {
		offset, hasType := entry.Val(dwarf.AttrType).(dwarf.Offset)
		reader.Seek(offset)
		if entry, _ = reader.Next(); entry == nil || !hasType {
			break
		}
		bytes, _ := entry.Val(dwarf.AttrByteSize).(int64)
		encoding, _ := entry.Val(dwarf.AttrEncoding).(int64)
		switch {
		case entry.Tag == dwarf.TagPointerType || entry.Tag == dwarf.TagReferenceType:
			return Address, 0
		case entry.Tag == dwarf.TagArrayType || entry.Tag == dwarf.TagPtrToMemberType || bytes > 8:
			return Undescribed, 0
		case encoding == float && bytes >= 4:
			return Float, uintptr(bytes)
		case encoding == boolean || encoding >= signed && encoding <= unsignedChar:
			return Integer, uintptr(bytes)
		}
	}
	return Undescribed, 0
}
