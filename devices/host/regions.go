//go:build linux && amd64 && cgo

package host

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host/internal/kernelrt"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/platform"
)

// regions is an OpenMP program's image that a Go program has loaded. Such a process
// has no libomptarget, and gets a libomp only for what ferry's own runtime lacks.
type regions struct {
	devices.Image
	platform *processors
	device   int
	launch   *clang.Launch
	traits   abi.Traits
	err      error // of the first import that cannot be bound
}

func (d *driver) loadRegions(wrapped []byte) (devices.Image, error) {
	image, err := abi.UnwrapOne(wrapped)
	if err != nil {
		return nil, err
	}
	r := &regions{platform: platform.Embedded(kind).Platform.(*processors), device: d.index, launch: image.Launch}
	object, err := readObject(image.Bytes)
	if err = cmp.Or(err, r.platform.configure(d.index)); err != nil {
		return nil, err
	} else if object.symbols == nil {
		return nil, errors.New("the image's symbols cannot be read")
	}
	rebound, err := object.rebind(r.bind)
	if err = cmp.Or(err, r.err); err != nil {
		return nil, err
	}
	object.dropLibraries(rebound, func(name string) bool { return strings.HasPrefix(name, "libomp") })
	kernelrt.InLoneTask(r.device, func() { r.Image, err = d.Load(rebound) })
	if err != nil {
		return nil, err
	}
	return r, nil
}

var openMPRoutine = regexp.MustCompile(`^(__kmpc|__tgt|kmpc?|ompx?|llvm_omp)_`)

func (r *regions) bind(name string) uintptr {
	address, traits := kernelrt.Routine(name, r.device)
	if r.traits |= traits; !openMPRoutine.MatchString(name) || address != 0 && traits&kernelrt.Allocates == 0 {
		return address
	}
	libomp, err := r.platform.installedLibomp()
	if err == nil && address == 0 {
		if address, err = libomp.symbol(name); err != nil {
			err = errors.New("libomp lacks it too")
		} else if !kernelrt.IsStateless(name) {
			r.traits |= abi.NeedsLibomp
		}
	}
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("the image calls %s, which ferry's own runtime leaves to libomp: %w", abi.Printable(name), err)
	}
	return address
}

// installedLibomp returns the private copy of the one that the dynamic loader finds. Debian names it in one way, and LLVM in another.
func (p *processors) installedLibomp() (_ *image, err error) {
	for _, name := range []string{"libomp.so.5", "libomp.so"} {
		if err = new(image).open(name); err == nil {
			return p.libomp.open(p, libraryNamed(name))
		}
	}
	return nil, err
}

func (r *regions) Kernel(name string) (devices.Kernel, error) {
	found, err := r.Image.Kernel(name)
	if err != nil {
		return nil, err
	}
	return &region{r, name, found.(*function).entry}, nil
}

func (r *regions) Unload() (err error) {
	kernelrt.InLoneTask(r.device, func() { err = r.Image.Unload() })
	return err
}

// A region is the kernel of a target region.
type region struct {
	image *regions
	name  string
	entry uintptr
}

func (k *region) Name() string { return k.name }

func (k *region) Run(launch *devices.Launch) error {
	r, runtimes := k.image, []uint64{clang.NoEnvironment}
	var words []uint64
	if r.launch.RuntimeArgument == clang.First {
		words = slices.Concat(runtimes, launch.Args)
	} else {
		words = slices.Concat(launch.Args, runtimes)
	}
	if r.launch.HostTakesPointers {
		words = throughPointers(words)
	}
	kernelrt.Run(k.entry, r.traits, r.device, launch, words)
	return nil
}

// throughPointers returns one word, which points at a pointer to each of the given ones. All lie in one block, which is on the heap as C gets it.
func throughPointers(words []uint64) []uint64 {
	block := slices.Concat([]uint64{0}, words, words)
	pointers, values := block[1:][:len(words)], block[1+len(words):]
	for i := range pointers {
		pointers[i] = uint64(uintptr(unsafe.Pointer(&values[i])))
	}
	block[0] = uint64(uintptr(unsafe.Pointer(&pointers[0])))
	return block[:1]
}
