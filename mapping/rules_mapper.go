package mapping

// These rules pass a map's type between a value and its parts.

// Inherit returns the type of a part that a mapper names. It moves in the directions
// that both it and the whole ask for, and has the modifiers of both, and delete.
//
// OpenMP 5.2, sections 5.8.3 and 5.8.8. Script: mappers.
func Inherit(whole, part Type) Type {
	return part&^directions | part&whole&directions | whole&(Always|Close|OmpxHold|Delete|Present)
}

// WithoutContents returns the type of the storage around the parts that a mapper names.
// None of it moves, and none of it has to be present.
//
// OpenMP 5.2, section 5.8.8. Script: present.
func WithoutContents(whole Type) Type { return whole &^ (directions | Present) }

// Enclosing returns what a part asks of the storage that holds it: to be of the same kind, and to last as long.
//
// OpenMP 5.2, section 5.8.3. Script: counts.
func Enclosing(part Type) Type { return part & (Close | OmpxHold) }

// AddMapped is Add for a row that has a user-defined mapper, with the components that
// the mapper made of it. The compiler has applied the row's directions, but not its modifiers.
//
// present reaches the members that the mapper names. It reaches their pointees only from
// OpenMP 6.0 on, and a compiler that follows that version marks those itself.
//
// OpenMP 5.2, section 5.8.8. Scripts: mappers, present.
func (l *List) AddMapped(row *Row, components []Row) (index int) {
	storage := bytesAt(row.Begin, row.Size)
	for i := range components {
		component, whole := &components[i], row.Type|directions
		t := l.ownType(component.Type)
		if !t.Has(directions|PtrAndObj) && onlyHoldsOthers(components[i:]) {
			whole, t = WithoutContents(whole)|directions, component.Type&rowBits
		} else if whole.Has(Present) && (t.Has(PtrAndObj) || !storage.Contains(bytesAt(component.Begin, component.Size))) {
			whole &^= Present
		}
		if t = Inherit(whole, t&^(TargetParam|ReturnParam)); !t.Has(PtrAndObj) {
			t |= row.Type & Implicit
		}
		if component.Label == 0 {
			component.Label = row.Label
		}
		l.add(component, t)
	}
	const yieldsAddress = PtrAndObj | TargetParam | ReturnParam
	if !row.Type.Has(yieldsAddress) {
		return len(l.Items)
	}
	return l.add(row, row.Type&(yieldsAddress|OmpxHold)|Implicit|LookupOnly)
}

// onlyHoldsOthers reports whether the first component, which moves nothing, is one that the mapper does not name.
// The compiler adds one for a whole array, and one that spans the members of each element.
//
// OpenMP 5.2, section 5.8.8. Script: present.
func onlyHoldsOthers(components []Row) bool {
	first := &components[0]
	if first.Type.Has(Implicit) || len(components) == 1 {
		return first.Type.Has(Implicit)
	}
	next, member := &components[1], components[1].Begin
	if next.Type.Has(PtrAndObj) {
		member = next.Base
	}
	return next.Type&memberOf != first.Type&memberOf && bytesAt(first.Begin, first.Size).Contains(bytesAt(member, 0))
}
