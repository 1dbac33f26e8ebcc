//go:build linux && cgo

package cuda

import (
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda/internal/nvptx"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/platform"
)

// regions is an OpenMP program's image that a Go program has loaded.
type regions struct {
	devices.Image
	launch *clang.Launch
}

func (d *device) loadRegions(wrapped []byte) (devices.Image, error) {
	image, err := abi.UnwrapOne(wrapped)
	if err != nil {
		return nil, err
	}
	loaded, err := platform.Embedded(kind).Load(d, &platform.Image{Bytes: image.Bytes, Devices: 1})
	if err != nil {
		return nil, err
	}
	return &regions{loaded, image.Launch}, nil
}

func (r *regions) Kernel(name string) (devices.Kernel, error) {
	found, err := r.Image.Kernel(name)
	if err != nil {
		return nil, err
	}
	k := found.(*kernel)
	if k.isRegionForGo = true; k.environment.Mode == nvptx.NoLoop {
		return nil, fmt.Errorf("kernel %s needs a thread for each trip of its loop, and only its own program can count those", name)
	} else if cuFuncGetParamInfo.address != 0 {
		err = k.countParams()
	}
	return &platform.Region{Kernel: k, Launch: r.launch, Fallback: clang.DeviceMemory}, err
}
