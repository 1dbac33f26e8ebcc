package cuda

import (
	"debug/elf"
	"errors"
	"fmt"
	"math"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda/internal/nvptx"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
)

const kind = "cuda"

func init() {
	platform.Register(platform.Kind{Name: kind, Code: "nvptx", Triple: "nvptx64", New: newPlatform})
}

// gpus is the platform of NVIDIA's GPUs.
type gpus struct {
	settings  nvptx.Settings
	keptBlock int // the largest freed block to keep, or -1 to leave that to the pool
	spawn     func(func())

	maxTeams, maxThreads func(device int) int
}

// A programsDevice is a device as its platform sees it. A build without cgo has none.
type programsDevice interface {
	servePrograms(*gpus)
	load(image []byte, settings *nvptx.Settings) (devices.Image, error)
}

func newPlatform(process *platform.Process) platform.Platform {
	r := process.Settings
	count := func(name, meaning string) uint32 { return uint32(r.Integer(name, meaning, 0, 0, math.MaxInt32)) }
	size := func(name, meaning string) uint64 { return uint64(r.Integer(name, meaning, 0, 0, math.MaxInt)) }
	maxTeams, maxThreads := r.TeamCounts()
	return &gpus{
		maxTeams: maxTeams, maxThreads: maxThreads,
		settings: nvptx.Settings{
			LowTripThreads: count("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", "the threads of a block in a short loop; 0 means 32"),
			BlockPerTrip:   !r.Boolean("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT", "give a long loop at most 3,200 blocks", true),
			StackBytes:     size("LIBOMPTARGET_STACK_SIZE", "the bytes of a GPU thread's stack"),
			HeapBytes:      size("LIBOMPTARGET_HEAP_SIZE", "the bytes of a GPU's heap"),
			SharedBytes:    count("LIBOMPTARGET_SHARED_MEMORY_SIZE", "the dynamic shared bytes of a block"),
			Debug:          count("LIBOMPTARGET_DEVICE_RTL_DEBUG", "a mask of the checks that GPU code makes"),
		},
		keptBlock: r.KeptBlock(),
		spawn:     process.Go,
	}
}

func (*gpus) Takes(image []byte) bool { return abi.MachineOf(image) == elf.EM_CUDA }

// Lacks implements platform.Limited. LLVM's runtime uses each GPU's primary context too.
func (g *gpus) Lacks(file *platform.File, image abi.Image) error {
	switch {
	case image.IsBitcode():
		return platform.ErrBitcode
	case !g.Takes(image.Bytes):
		return errors.New("it is not a cubin")
	case file.HasCUDALanguage:
		return errors.New("its kernels are launched as in the CUDA language")
	case nvptx.NeedsRPC(image.Bytes):
		return errors.New("it calls the host, as LLVM's GPU libc does, and ferry has no RPC server")
	}
	return nil
}

func (g *gpus) Drivers() ([]devices.Driver, error) {
	drivers, err := Drivers()
	for _, driver := range drivers {
		driver.(programsDevice).servePrograms(g)
	}
	return drivers, err
}

func (*gpus) Fit(image []byte, device devices.Info) (int, error) {
	target := nvptx.TargetOf(image)
	if rank := target.Fit(device.Architecture); rank > 0 {
		return rank, nil
	}
	return 0, fmt.Errorf("an image is for %v, and %s is %s", target, device.Name, device.Architecture)
}

func (g *gpus) Load(driver devices.Driver, image *platform.Image) (devices.Image, error) {
	s := g.settings
	s.Number, s.Count, s.Indirect = image.Device, image.Devices, image.Indirect
	s.MaxTeams, s.MaxThreads = uint32(g.maxTeams(image.Device)), uint32(g.maxThreads(image.Device))
	return driver.(programsDevice).load(image.Bytes, &s)
}

func (*gpus) UnloadsAtExit(image []byte) bool { return nvptx.HasDestructors(image) }
