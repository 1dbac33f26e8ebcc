package symbols

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFunctionIsNamedAsInItsSource(t *testing.T) {
	for symbol, want := range map[string]string{
		"main": "main", "solve.cold.1": "solve", "_ZN6Domain8AllocateIdEEPT_m": "Domain::Allocate", "_Zbroken": "_Zbroken",
		"_QMmeshPrefine": "mesh::refine", "_QMmeshFrefinePsplit": "mesh::refine::split", "_QQmain": FortranProgram, "_Q": "_Q", "": "",
	} {
		name, isPart := Function(symbol)
		assert.Equal(t, want, name)
		assert.False(t, isPart, symbol)
	}
	for symbol, want := range map[string]string{
		"main.omp_outlined_debug__.3": "main", ".omp_task_entry.": Task, "__omp_offloading_fe00_12a__ZN1a4stepEi_l7": "a::step",
		"__omp_offloading_fe00_123_main_l7_debug__.omp_outlined": "main", "__omp_offloading_3_4__QMmPwork_l20..omp_par": "m::work",
	} {
		name, isPart := Function(symbol)
		assert.Equal(t, want, name)
		assert.True(t, isPart, symbol)
	}
}

func TestAKernelIsNamedByItsFunctionAndLine(t *testing.T) {
	for symbol, want := range map[string]string{
		"__omp_offloading_fe00_123_main_l7": "main:7", "__omp_offloading_fe00_123_norm_l2_l31_1": "norm_l2:31",
		"__omp_offloading_8_9__Z4axpyIfEvPT__l12": "axpy:12", "_Z5saxpyPf": "saxpy", "my.kernel": "my.kernel",
	} {
		assert.Equal(t, want, Kernel(symbol))
	}
}

func TestAVariableIsNamedAsInAMapClause(t *testing.T) {
	for symbol, want := range map[string]string{
		"table": "table", "_ZN4grid5sizesE": "grid::sizes", "_ZL5limit": "limit", "_QMmEdt": "dt", "_QFworkEsaved": "saved", "_QMmECpi": "pi",
	} {
		assert.Equal(t, want, Variable(symbol))
	}
}
