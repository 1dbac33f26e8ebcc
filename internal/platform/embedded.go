package platform

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/settings"
)

// embedded holds the platforms of a Go program, whose runtimes bring their own drivers.
var embedded = sync.OnceValue(func() []*Instance {
	_, reader := settings.Read(os.Getenv)
	return Open(&Process{Settings: reader}).Native
})

// Embedded returns a Go program's platform for a kind of device, or nil if that belongs to none.
func Embedded(kind string) *Instance {
	if i := slices.IndexFunc(embedded(), func(p *Instance) bool { return p.Name == kind }); i >= 0 {
		return embedded()[i]
	}
	return nil
}

// MayRun reports whether code could be for one of the platform's devices. Of what is not ELF, such as PTX, only a GPU's driver can tell.
func (p *Instance) MayRun(code []byte, device devices.Info) bool {
	if abi.MachineOf(code) == elf.EM_NONE {
		return !p.OnHost
	}
	_, err := p.Fit(code, device)
	return p.Takes(code) && err == nil
}

// Choose returns the index of the image that fits one of the platform's devices best, or says why none does.
func (p *Instance) Choose(images []abi.Image, device devices.Info) (best int, whyNot error) {
	var bestRank int
	for i, image := range images {
		if image.Family() != p.Triple {
			continue
		}
		rank, err := p.Fit(image.Bytes, device)
		if limited, ok := p.Platform.(Limited); ok {
			err = cmp.Or(limited.Lacks(new(File), image), err)
		} else if image.IsBitcode() {
			err = ErrBitcode
		}
		if err != nil {
			whyNot = err
		} else if rank > bestRank {
			best, bestRank = i, rank
		}
	}
	if bestRank > 0 {
		return best, nil
	}
	return 0, fmt.Errorf("%s can run none of the code for %v: %w", device.Name, images, cmp.Or(whyNot, fmt.Errorf("it needs %s code", p.Code)))
}

// Typed is an extra of a kernel whose call depends on the types of a Go program's arguments.
type Typed interface {
	// Taking returns the kernel to launch with such arguments, which it does not keep.
	Taking(Arguments) devices.Kernel
}

// Arguments describes the words of a launch.
type Arguments interface {
	Len() int
	// ValueType returns the type whose bits a word holds, or nil if it holds a device address.
	ValueType(i int) reflect.Type
}
