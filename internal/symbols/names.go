// Package symbols turns what compilers leave in an ELF file back into the program's own words:
// symbols into names, and addresses of code into functions and lines.
package symbols

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// FortranProgram is the name of a Fortran main program, whose symbol does not have its own.
const FortranProgram = "main program"

// Task is the name of the code that clang makes of a task, whose symbol does not say where that is.
const Task = "OpenMP task"

// KernelPrefix starts the symbol of each target region's kernel.
const KernelPrefix = "__omp_offloading_"

var (
	kernelSymbol = regexp.MustCompile(`^` + KernelPrefix + `[0-9a-f]+_[0-9a-f]+_(.+)_l(\d+)(_\d+)?(_debug__)?$`)
	// flang writes each scope as a capital that gives its kind, and its name in small letters.
	fortranScope = regexp.MustCompile(`([A-Z])([^A-Z]*)`)
)

// Function returns the function that a symbol's code was written in. isPart says that the compiler
// has taken the code out of that function, as it does with the body of a kernel or a parallel region.
func Function(symbol string) (name string, isPart bool) {
	name, suffix, _ := strings.Cut(symbol, ".") // a copy's suffix is like .cold, and a part's like .omp_outlined
	if isPart = strings.Contains(suffix, "omp_"); name == "" && isPart {
		return Task, true
	} else if kernel := kernelSymbol.FindStringSubmatch(name); kernel != nil {
		name, isPart = kernel[1], true
	}
	if scopes, isFortran := strings.CutPrefix(name, "_Q"); isFortran {
		return strings.Join(fortranNames(scopes), "::"), isPart
	}
	return demangle.Filter(name, demangle.NoParams, demangle.NoTemplateParams), isPart
}

// Kernel returns a name such as "solve:42", of a function and a line, for the kernel of a target region. Any other keeps its own.
func Kernel(symbol string) string {
	kernel := kernelSymbol.FindStringSubmatch(symbol)
	if kernel == nil {
		return demangle.Filter(symbol, demangle.NoParams)
	}
	function, _ := Function(symbol)
	return function + ":" + kernel[2]
}

// KernelNames returns each name by which a person may ask for the kernel of a target region, the shortest first and the symbol last.
func KernelNames(symbol string) []string {
	kernel := kernelSymbol.FindStringSubmatch(symbol)
	if kernel == nil {
		return []string{symbol}
	}
	function, _ := Function(symbol)
	names := []string{function, function + ":" + kernel[2]}
	if instance := demangle.Filter(kernel[1], demangle.NoParams); instance != function {
		names = append(names, instance, instance+":"+kernel[2])
	}
	return append(names, symbol)
}

// KernelLine returns the line of a kernel's target region, or 0.
func KernelLine(symbol string) (line int) {
	if kernel := kernelSymbol.FindStringSubmatch(symbol); kernel != nil {
		line, _ = strconv.Atoi(kernel[2])
	}
	return line
}

// Variable returns the name by which a map clause would know a global variable.
func Variable(symbol string) string {
	if scopes, isFortran := strings.CutPrefix(symbol, "_Q"); isFortran {
		names := fortranNames(scopes)
		return names[len(names)-1]
	}
	return demangle.Filter(symbol)
}

// fortranNames returns at least one name, the outermost first.
func fortranNames(scopes string) (names []string) {
	if scopes == "Qmain" {
		return []string{FortranProgram}
	}
	for _, scope := range fortranScope.FindAllStringSubmatch(scopes, -1) {
		if kind, name := scope[1], scope[2]; name != "" && kind != "B" { // a block has only a number
			names = append(names, name)
		}
	}
	if names == nil {
		return []string{"_Q" + scopes}
	}
	return names
}
