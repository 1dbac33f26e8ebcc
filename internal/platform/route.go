package platform

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/settings"
)

// Limited is an extra of a platform that cannot load all of its family's code. The fallback loads
// and launches the rest, on the platform's own devices: the two must share their memory.
type Limited interface {
	// Lacks says what an image of the family needs that the platform does not have, or returns nil.
	Lacks(*File, abi.Image) error
}

// A Set is the platforms of a process, and the rule that says which gets an image.
type Set struct {
	Native   []*Instance // the host's first
	Fallback Fallback    // nil in a build without cgo

	forced       error // why every image goes to the fallback, if it does
	isNativeOnly bool
}

// Open returns each registered platform.
func Open(process *Process) *Set {
	s, r := new(Set), process.Settings
	for _, kind := range kinds {
		s.Native = append(s.Native, &Instance{kind, kind.New(process)})
	}
	choice := r.Word(settings.Driver, "who runs device code: ferry's own drivers where they can, LLVM's, or only ferry's", settings.Drivers...)
	records := r.Boolean("LIBOMPTARGET_RECORD", "have LLVM's runtime run each kernel, and record it for replay", false)
	switch {
	case choice == FallbackName:
		s.forced = fmt.Errorf("%s is %s", settings.Driver, choice)
	case choice == "native":
		s.isNativeOnly = true
	case records:
		s.forced = errors.New("LIBOMPTARGET_RECORD is set")
	}
	if newFallback != nil {
		s.Fallback = newFallback(process)
	}
	return s
}

// A Route is the way of an image to a device.
type Route struct {
	// Platform has the devices that it runs on. If this is nil, those are the fallback's own.
	Platform *Instance
	// WhyNotNative is nil if Platform runs it, and otherwise says why the fallback must.
	WhyNotNative error
}

// Route returns the way of one of a file's images.
func (s *Set) Route(file *File, image abi.Image) Route {
	if s.forced != nil {
		return Route{WhyNotNative: s.forced}
	}
	if i := slices.IndexFunc(s.Native, func(p *Instance) bool { return p.Triple == image.Family() }); i >= 0 {
		if limited, ok := s.Native[i].Platform.(Limited); ok {
			return Route{s.Native[i], limited.Lacks(file, image)}
		} else if s.Native[i].Takes(image.Bytes) {
			return Route{Platform: s.Native[i]}
		}
	}
	if image.IsBitcode() {
		return Route{WhyNotNative: ErrBitcode}
	}
	return Route{WhyNotNative: fmt.Errorf("ferry has no driver of its own for %s", image.Family())}
}

// ErrBitcode says why no platform loads an image that was built with -fopenmp-target-jit.
var ErrBitcode = errors.New("it is bitcode, and ferry has no JIT")

// MayFallBack returns nil if images may go to the fallback.
func (s *Set) MayFallBack() error {
	if s.isNativeOnly {
		return fmt.Errorf("%s=native forbids LLVM's runtime", settings.Driver)
	} else if s.Fallback == nil {
		return errors.New("this build has no cgo, which LLVM's runtime needs")
	}
	return nil
}
