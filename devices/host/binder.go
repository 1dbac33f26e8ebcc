//go:build linux && amd64 && cgo

package host

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"

	"github.com/ferry/ferry/devices/host/internal/kernelrt"
	"github.com/ferry/ferry/internal/abi"
)

// A binder chooses what an image gets for each import, and from that, which runtime its kernels have.
type binder struct {
	*processors
	image     *programsImage
	device    int
	libraries []*programsImage
	hosts     hostFile // the host's libomp
	lacked    string   // the first import that ferry's runtime lacks
	hostCall  string   // the first import that is host code, from a library that uses libomp
	isWatched bool     // for races
	err       error
}

// findHostCall precedes the first import. The code that it looks for asks the host's libomp
// about the team that it is called in, so that team must be the host's libomp's too.
func (b *binder) findHostCall(o *object) {
	if slices.ContainsFunc(o.symbols, func(s elf.Symbol) bool { return s.Name == "__kmpc_target_init" }) {
		return // flang's kernels run only on ferry's runtime
	}
	b.isWatched = b.Sanitizer != nil && b.Sanitizer.FindsRaces()
	for _, needed := range o.needed {
		library := libraryNamed(needed)
		if library.record == nil || library == b.hosts || library.find(libompsMark) != b.hosts || library.exports("__tgt_register_lib") {
			continue
		}
		for _, symbol := range o.symbols {
			isCode := symbol.Section == elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) != elf.STT_OBJECT
			// importFrom adds the traits of the library's image, which may call host code in turn.
			if isCode && library.exports(symbol.Name) && (b.image.importFrom(b.libraries, symbol.Name) == 0 || b.image.traits&abi.CallsHostLibrary != 0) {
				b.hostCall = cmp.Or(b.hostCall, symbol.Name+" of "+needed)
			}
		}
	}
}

func (b *binder) bind(name string) uintptr {
	routine, traits := kernelrt.Routine(name, b.device)
	sharesLibomp := b.hostCall != "" || b.isWatched
	if routine != 0 && (!sharesLibomp || traits == 0) { // the device's number has no trait
		b.image.traits |= traits
		return routine
	}
	if !b.hosts.exports(name) {
		return b.image.importFrom(b.libraries, name)
	} else if sharesLibomp || kernelrt.IsStateless(name) {
		return 0
	}
	b.lacked = cmp.Or(b.lacked, name)
	copied, err := b.libomp.open(b.processors, b.hosts)
	if err == nil {
		var address uintptr
		if address, err = copied.symbol(name); err == nil {
			return address
		}
	}
	b.err = cmp.Or(b.err, err)
	return 0
}

// finish follows the last import.
func (b *binder) finish(o *object) error {
	var why string
	switch {
	case o.symbols == nil:
		b.Log(b.device, "Kernels of this image run on the host's libomp: its symbols cannot be read")
		return nil
	case b.isWatched:
		b.Log(b.device, "Kernels of this image run on the host's libomp: ThreadSanitizer can follow its threads")
		return nil
	case b.hostCall != "":
		b.image.traits |= abi.CallsHostLibrary
		b.Log(b.device, "Kernels of this image run on the host's libomp: it calls "+b.hostCall+", which reaches host code that may use it")
		return nil
	case b.lacked != "":
		why = "it calls " + b.lacked + ", which ferry's runtime lacks"
	case b.image.traits&abi.NeedsLibomp != 0:
		why = "it calls a library whose image does"
	case b.onlyLibomp:
		why = "FERRY_KERNEL_RUNTIME asks for that"
	default:
		b.Log(b.device, "Kernels of this image run on ferry's own runtime: that has every routine which they call")
		return nil
	}
	b.image.traits |= abi.UsesOpenMP | abi.NeedsLibomp
	if _, err := b.libomp.open(b.processors, b.hosts); cmp.Or(b.err, err) != nil {
		return fmt.Errorf("the image needs a copy of libomp, as %s: %w", why, cmp.Or(b.err, err))
	}
	b.Log(b.device, "Kernels of this image run on a private copy of libomp: "+why)
	return nil
}
