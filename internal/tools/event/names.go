package event

import (
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/symbols"
	"github.com/ferry/ferry/internal/trace/probe"
)

// KernelName returns the name that reports give a kernel, such as "solve:42" for a region at that line of that function.
func KernelName(symbol string) string { return abi.Printable(symbols.Kernel(symbol)) }

// variables is cleared when a library is closed.
var variables = probe.NewRegistry[uintptr, string]("static variables")

// maxVariables bounds what a program that goes through a large array, element by element, makes the process keep.
const maxVariables = 1 << 16

// VariableAt returns the name of the static variable that holds an address, or "".
func VariableAt(address uintptr) string {
	name, found := variables.Load(address)
	if !found {
		in := binaryAt(address + 1)
		reading.Lock()
		defer reading.Unlock()
		file, at := in.fileAt(address)
		if name = file.VariableAt(at); variables.Size() < maxVariables {
			variables.Store(address, name)
		}
	}
	return name
}

// BytesLeft is that of package symbols, for an address in this process.
func BytesLeft(address uintptr) uint64 {
	in := binaryAt(address + 1)
	reading.Lock()
	defer reading.Unlock()
	file, at := in.fileAt(address)
	return file.BytesLeft(at)
}

// AggregateParameters is that of package symbols, for the kernel that a call launches.
func AggregateParameters(returnAddress uintptr, kernel string) []string {
	in := binaryAt(returnAddress)
	reading.Lock()
	defer reading.Unlock()
	file, at := in.fileAt(returnAddress - 1)
	return file.AggregateParameters(at, kernel)
}
