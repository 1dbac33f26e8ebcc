//go:build linux && cgo

package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda/internal/nvptx"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/platform"
)

// These are the launches of a kernel that comes as no platform.Region, by Launch.OpenMP.
var plainLaunch, openMPLaunch = clang.Launch{}, clang.Launch{RuntimeArgument: clang.First}

// A start is one call of cuLaunchKernel.
type start struct {
	kernel      *kernel
	grid, block [3]uint32
	shared      uint32
	words       []uint64
	params      []uintptr // the addresses of the words
}

func (s *stream) Launch(given devices.Kernel, launch *devices.Launch) error {
	region, isDescribed := given.(*platform.Region)
	if !isDescribed {
		if region = (&platform.Region{Kernel: given, Launch: &plainLaunch}); launch.OpenMP {
			region.Launch = &openMPLaunch
		}
	}
	k, ok := region.Kernel.(*kernel)
	if !ok || k.module.device != s.device {
		if foreign, ok := region.Kernel.(platform.ForeignKernel); ok {
			return s.launchForeign(foreign, *region, launch)
		}
		return fmt.Errorf("kernel %s was not loaded on this CUDA device", given.Name())
	}
	if s.held.launch != nil {
		if err := s.release(); err != nil {
			return err
		}
	}
	if k.isRegionForGo {
		launch = k.environment.WithClauses(*launch)
	}
	next := &s.next
	next.grid, next.block = k.environment.Geometry(launch, k.limits, &k.module.settings)
	needs, err := k.environment.Needs(region, next.grid, launch.SharedBytes, k.limits, &k.module.settings)
	if err != nil {
		return err
	}
	environment, err := s.launchEnvironment(&needs)
	if err != nil {
		return fmt.Errorf("allocate %d bytes for its reduction and %d for its teams: %w", needs.ReductionBytes, needs.FallbackBytes, err)
	}
	next.kernel, next.shared = k, needs.SharedBytes
	if next.setWords(launch.Args, environment, region.Launch.RuntimeArgument); k.params >= 0 && k.params != len(next.words) {
		return fmt.Errorf("it takes %d arguments, and was given %d", k.params-(len(next.words)-len(launch.Args)), len(launch.Args))
	}
	if err = s.BeforeDeviceWork(); err != nil {
		return err
	}
	if s.busy, s.hasKernel = true, true; !s.postponed.active {
		params, err := next.prepare()
		if err != nil {
			return err
		}
		return s.holdLaunch(next, params)
	}
	kept := *next
	kept.words, kept.params = slices.Clone(next.words), nil
	s.postponed.calls = append(s.postponed.calls, func() error { return s.start(&kept) })
	return nil
}

// launchForeign is for a kernel that another runtime launches on a stream of its own, in a call that blocks.
func (s *stream) launchForeign(k platform.ForeignKernel, region platform.Region, launch *devices.Launch) error {
	run, err := k.Bind(&region, launch)
	if err = cmp.Or(err, s.BeforeDeviceWork(), s.postpone()); err != nil {
		return err
	}
	if s.busy || s.exposed {
		s.postponed.calls = append(s.postponed.calls, func() error { return s.call(cuStreamSynchronize, s.handle) })
	}
	s.busy, s.hasKernel = true, true
	s.postponed.calls = append(s.postponed.calls, run)
	return nil
}

func (l *start) setWords(args []uint64, environment uint64, at clang.Position) {
	if l.words = l.words[:0]; at == clang.First {
		l.words = append(l.words, environment)
	}
	if l.words = append(l.words, args...); at == clang.Last {
		l.words = append(l.words, environment)
	}
}

// prepare returns a list that points the driver at each word, of which it reads as many bytes as the parameter has.
func (l *start) prepare() (params uintptr, _ error) {
	l.params = l.params[:0]
	for i := range l.words {
		l.params = append(l.params, uintptr(unsafe.Pointer(&l.words[i]))) // l keeps them, on the heap
	}
	if l.shared > l.kernel.limits.DynamicShared {
		if err := l.kernel.allowShared(l.shared); err != nil {
			return 0, l.failure(err)
		}
	}
	return uintptr(unsafe.Pointer(unsafe.SliceData(l.params))), nil
}

// start makes a launch that was postponed.
func (s *stream) start(l *start) error {
	params, err := l.prepare()
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(l)
	err = s.call(cuLaunchKernel, l.kernel.handle, uintptr(l.grid[0]), uintptr(l.grid[1]), uintptr(l.grid[2]),
		uintptr(l.block[0]), uintptr(l.block[1]), uintptr(l.block[2]), uintptr(l.shared), s.handle, params, 0)
	if err != nil {
		return l.failure(err)
	}
	return nil
}

// launchEnvironment returns the runtime's argument to a region. Its memory lasts for the batch.
func (s *stream) launchEnvironment(needs *nvptx.Needs) (_ uint64, err error) {
	if needs.EnvironmentBytes == 0 {
		return clang.NoEnvironment, nil
	}
	var blocks [3]devices.Addr
	for i, size := range [...]uint64{needs.EnvironmentBytes, needs.ReductionBytes, needs.FallbackBytes} {
		if size == 0 {
			continue
		}
		if blocks[i], err = s.Alloc(size); err != nil {
			return 0, err
		}
		s.scratch = append(s.scratch, block{blocks[i], size})
	}
	return uint64(blocks[0]), s.Upload(blocks[0], needs.Environment(blocks[1], blocks[2]))
}
