//go:build linux && amd64 && cgo

package host

import (
	"math"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host/internal/kernelrt"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/symbols"
)

// A function is a kernel in an image. It takes each argument as an integer.
type function struct {
	name  string
	entry uintptr
	last  atomic.Pointer[typedFunction]
}

func (f *function) Name() string { return f.name }

// Entry returns the function's address, for a caller in C that runs it itself.
func (f *function) Entry() uintptr { return f.entry }

func (f *function) Run(launch *devices.Launch) error {
	words := launch.Args
	if launch.OpenMP {
		words = append([]uint64{math.MaxUint64}, words...) // a kernel has no use for its leading argument here
	}
	kernelrt.Call(f.entry, words)
	return nil
}

// Taking implements platform.Typed. clang's own kernels take even a double as an integer.
func (f *function) Taking(args platform.Arguments) devices.Kernel {
	if strings.HasPrefix(f.name, symbols.KernelPrefix) {
		return f
	}
	typed := f.last.Load()
	if typed == nil || !typed.takes(args) {
		typed = newTypedFunction(f, args)
		f.last.Store(typed)
	}
	if typed.isAllWords {
		return f
	}
	return typed
}

// A typedFunction is called as the x86-64 ABI has C call it.
type typedFunction struct {
	*function
	parameters []parameter
	isAllWords bool
}

type parameter struct {
	typ   reflect.Type // nil for an address
	class class
}

// A class says how a value of up to eight bytes is passed. A struct has the greatest of its fields'.
type class uint8

const (
	empty class = iota // not at all
	floating
	integer
	narrowSigned // the callee may count on its extension
)

func classOf(t reflect.Type) (c class) {
	if t == nil {
		return integer
	} else if t.Size() == 0 {
		return empty
	}
	switch t.Kind() {
	case reflect.Float32, reflect.Float64, reflect.Complex64:
		return floating
	case reflect.Int8, reflect.Int16, reflect.Int32:
		return narrowSigned
	case reflect.Array:
		return min(classOf(t.Elem()), integer)
	case reflect.Struct:
		for field := range t.Fields() {
			c = max(c, classOf(field.Type))
		}
		return min(c, integer)
	}
	return integer
}

func newTypedFunction(f *function, args platform.Arguments) *typedFunction {
	typed := &typedFunction{function: f, isAllWords: true}
	for i := range args.Len() {
		p := parameter{args.ValueType(i), classOf(args.ValueType(i))}
		typed.parameters, typed.isAllWords = append(typed.parameters, p), typed.isAllWords && p.class == integer
	}
	return typed
}

func (f *typedFunction) takes(args platform.Arguments) bool {
	isSame := len(f.parameters) == args.Len()
	for i := 0; isSame && i < len(f.parameters); i++ {
		isSame = f.parameters[i].typ == args.ValueType(i)
	}
	return isSame
}

// Run fills each kind of register in order. What is left of either kind goes on the stack, in one order.
func (f *typedFunction) Run(launch *devices.Launch) error {
	const registers = kernelrt.FloatRegisters + kernelrt.IntegerRegisters
	frame := make([]uint64, registers, registers+len(launch.Args))
	floats, integers := frame[:kernelrt.FloatRegisters], frame[kernelrt.FloatRegisters:]
	for i, word := range launch.Args {
		p := f.parameters[i]
		if p.class == narrowSigned {
			unused := 64 - p.typ.Bits()
			word = uint64(int64(word) << unused >> unused)
		}
		switch {
		case p.class == empty:
		case p.class == floating && len(floats) > 0:
			floats[0], floats = word, floats[1:]
		case p.class != floating && len(integers) > 0:
			integers[0], integers = word, integers[1:]
		default:
			frame = append(frame, word)
		}
	}
	kernelrt.CallWithFloats(f.entry, frame)
	return nil
}
