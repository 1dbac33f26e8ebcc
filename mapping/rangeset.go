package mapping

import (
	"cmp"
	"slices"
)

// A rangeSet can be searched once it has been merged.
type rangeSet []Range

func merged(ranges rangeSet) rangeSet {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Begin, b.Begin) })
	disjoint := ranges[:0]
	for _, r := range ranges {
		if last := len(disjoint) - 1; last >= 0 && r.Begin <= disjoint[last].End {
			disjoint[last].End = max(disjoint[last].End, r.End)
		} else {
			disjoint = append(disjoint, r)
		}
	}
	return disjoint
}

func (s rangeSet) overlaps(r Range) bool {
	i, _ := slices.BinarySearchFunc(s, r.Begin+1, func(o Range, a HostAddr) int { return cmp.Compare(o.End, a) })
	return i < len(s) && s[i].Overlaps(r)
}
