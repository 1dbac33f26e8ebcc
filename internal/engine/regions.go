package engine

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/symbols"
)

// regions knows the kernels of an OpenMP program by the names that a person would use.
type regions struct {
	byName map[string][]*region
	listed []string
}

type region struct {
	*abi.Region
	name string // the shortest that is its alone
}

func nameRegions(all []*abi.Region) *regions {
	r := &regions{byName: map[string][]*region{}}
	for _, described := range all {
		one := &region{Region: described}
		for _, name := range symbols.KernelNames(one.Symbol) {
			r.byName[name] = append(r.byName[name], one)
		}
	}
	for _, described := range all {
		one, names := r.byName[described.Symbol][0], symbols.KernelNames(described.Symbol)
		one.name = names[slices.IndexFunc(names, func(name string) bool { return len(r.byName[name]) == 1 })]
		r.listed = append(r.listed, one.name)
	}
	slices.Sort(r.listed)
	return r
}

func (r *regions) find(name string) (*region, error) {
	found := r.byName[name]
	if len(found) == 1 {
		return found[0], nil
	} else if len(found) == 0 {
		return nil, fmt.Errorf("the image has no kernel %q; it has %q", name, r.listed)
	}
	var candidates []string
	for _, one := range found {
		candidates = append(candidates, one.name)
	}
	return nil, fmt.Errorf("the kernel %q is ambiguous: it could be any of %q", name, candidates)
}

// check compares arguments with the parameters, if those are known.
func (r *region) check(args platform.Arguments) error {
	if r.Parameters == nil {
		return nil
	} else if args.Len() != len(r.Parameters) {
		return fmt.Errorf("kernel %s takes %d arguments, and was given %d", r.signature(), len(r.Parameters), args.Len())
	}
	for i, p := range r.Parameters {
		if t := args.ValueType(i); !accepts(p, t) {
			given := "an address"
			if t != nil {
				given = "a Value of type " + t.String()
			}
			return fmt.Errorf("argument %d of kernel %s is %s", i, r.signature(), given)
		}
	}
	return nil
}

// accepts takes nil for an address. A kernel reads the low bytes of a word, so a wider integer will do.
func accepts(p abi.Parameter, t reflect.Type) bool {
	switch p.Kind {
	case abi.Address:
		return t == nil || t.Kind() == reflect.Uint64 || t.Kind() == reflect.Uintptr
	case abi.Integer:
		return t != nil && t.Kind() <= reflect.Uintptr && t.Size() >= p.Size
	case abi.Float:
		return t != nil && (t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64) && t.Size() == p.Size
	}
	return true
}

func (r *region) signature() string {
	var parameters []string
	for _, p := range r.Parameters {
		parameters = append(parameters, p.String())
	}
	return abi.Printable(r.name) + "(" + strings.Join(parameters, ", ") + ")"
}
