//go:build linux && amd64

package test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
)

func fortranProgram(t *testing.T, flags ...string) string {
	return compile(t, "testdata/names.f90", append(flags, "-fopenmp-version=52", "-L"+built(t, "lib"))...)
}

// namesBySize returns the last name that a log of LIBOMPTARGET_INFO has for each size.
func namesBySize(log string) map[string]string {
	names := map[string]string{}
	for _, match := range regexp.MustCompile(`Size=(\d+),.* Name=(.*)`).FindAllStringSubmatch(log, -1) {
		names[match[1]] = match[2]
	}
	return names
}

func TestFortranVariablesAndFilesHaveTheirNames(t *testing.T) {
	t.Parallel()
	for _, optimization := range []string{"-O0", "-O2"} {
		program := fortranProgram(t, optimization)
		log := execute(t, []string{"LIBOMPTARGET_INFO=41"}, "", built(t, "bin/ferry"), "profile", program).requireSuccess(t).stderr
		assert.Subset(t, namesBySize(log), map[string]string{
			"56": "table", "96": "g", "808": "g%u", "816": "g%v", "824": "plain", "832": "pointed(1:104)", "840": "shared",
			"848": "assumed", "856": "shaped", "864": "assumed", "872": "static", "880": "whole", "888": "b%w",
		}, optimization)
		assert.NotRegexp(t, `FIRModule|Name=unknown|at unknown`, log)
		for _, line := range []string{"17", "18", "19", "25", "40", "41", "44", "48"} {
			assert.Regexp(t, ` at \S*/testdata/names.f90:`+line+":", log)
		}
	}
}

func TestAFortranErrorNamesItsVariablesAndItsFile(t *testing.T) {
	t.Parallel()
	for _, debug := range []string{"-g", "-g0"} {
		program := fortranProgram(t, debug)
		assert.Regexp(t, `names.f90:50:0: device 0: map plain at .*required to be present`, onFerry(t, nil, program, "absent").stderr)
		assert.Regexp(t, `map pointed at .*already mapped: pointed\(1:104\) at`, onFerry(t, nil, program, "too", "long").stderr)
	}
}

func TestADeclaredVariableHasItsNameFromTheSource(t *testing.T) {
	t.Parallel()
	dumped := []string{"LIBOMPTARGET_INFO=4"}
	assert.Regexp(t, ` grid::sizes\n`, onFerry(t, dumped, compile(t, "testdata/declared.cpp")).requireSuccess(t).stderr)
	assert.Regexp(t, ` 56 .* table\n`, onFerry(t, dumped, fortranProgram(t, "-g")).requireSuccess(t).stderr)
}
