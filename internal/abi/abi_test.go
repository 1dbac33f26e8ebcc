package abi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLocations(t *testing.T) {
	for text, want := range map[string]Location{
		";src/a.c;main;12;3;;":     {"src/a.c", 12, 3},
		";odd;name.c;main;12;3;;":  {"odd;name.c", 12, 3},
		";größe %s.c;f;1;2;;":      {"größe %s.c", 1, 2},
		";a\x1b[2J\nb.c;f;1;2;;":   {`a\x1b[2J\nb.c`, 1, 2},
		";unknown;unknown;0;0;;":   {},
		"":                         {},
		"no separators whatsoever": {},
	} {
		assert.Equal(t, want, ParseLocation(text), "%q", text)
	}
}

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		";a[0:n / 2];src/a.c;12;3;;":     "a[0:n / 2]",
		";s.f;a.c;12;3;;":                "s.f",
		";s.p;<stdin>;1;1;;":             "s.p",
		";x;odd;name.c;12;3;;":           "x",
		";/src/a.f90;grid%u;12;3;;":      "grid%u",
		";a.f90;u(1:n/2);12;3;;":         "u(1:n/2)",
		";a.f90;g.v.implicit_map;12;3;;": "g%v",
		";a.f90;unknown;12;3;;":          "",
		";unknown;a.c;12;3;;":            "unknown",
		";unknown;unknown;0;0;;":         "",
		"":                               "",
	} {
		assert.Equal(t, want, ParseName(text), "%q", text)
	}
}

func TestARowFromAnIncludedFortranFileHasItsPlaceAndNoName(t *testing.T) {
	const text = `loc(fused<#fir<loc_kind_array[ base,  inclusion]>>["src/k.inc":4:22, "src/m.F90":1:1])`
	row, isFortran := ParseFortranName(text)
	assert.True(t, isFortran)
	assert.Equal(t, FortranName{File: "src/k.inc", Line: 4, Column: 22}, row)
	assert.Empty(t, ParseName(text))
}

func TestAFortranDirectiveHasTheFileOfItsRowsUnlessTheyDisagree(t *testing.T) {
	own, included, module := FortranName{File: "a.f90", Line: 3}, FortranName{File: "b.inc", Line: 1}, FortranName{File: "m.mod", Line: 9}
	assert.Equal(t, "a.f90", FortranFile([]FortranName{module, {}, own}, 9))
	assert.Equal(t, "a.f90", FortranFile([]FortranName{included, own}, 3))
	assert.Empty(t, FortranFile([]FortranName{included, own}, 9))
}
