package platform

import (
	"debug/elf"
	"os"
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
