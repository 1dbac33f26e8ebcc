// Package cuda is the driver for NVIDIA GPUs.
//
// It loads libcuda.so.1 at run time, so building needs no toolkit. It needs Linux
// and cgo; elsewhere there are no devices. docs/gpu.md says how far it has been tested.
package cuda
