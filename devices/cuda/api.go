//go:build linux && cgo

package cuda

// The driver's functions, in the versions that cuda.h has selected since CUDA 11.4.
var (
	cuInit                    = declare("cuInit")
	cuDeviceGetCount          = declare("cuDeviceGetCount")
	cuDeviceGet               = declare("cuDeviceGet")
	cuDeviceGetName           = declare("cuDeviceGetName")
	cuDeviceGetUUID           = declare("cuDeviceGetUuid_v2")
	cuDeviceGetAttribute      = declare("cuDeviceGetAttribute")
	cuDeviceTotalMem          = declare("cuDeviceTotalMem_v2")
	cuDeviceCanAccessPeer     = declare("cuDeviceCanAccessPeer")
	cuDevicePrimaryCtxRetain  = declare("cuDevicePrimaryCtxRetain")
	cuDevicePrimaryCtxRelease = declare("cuDevicePrimaryCtxRelease_v2")

	cuCtxGetCurrent       = declare("cuCtxGetCurrent")
	cuCtxSetCurrent       = declare("cuCtxSetCurrent")
	cuCtxSetLimit         = declare("cuCtxSetLimit")
	cuCtxEnablePeerAccess = declare("cuCtxEnablePeerAccess")
	cuGetErrorName        = declare("cuGetErrorName")
	cuGetErrorString      = declare("cuGetErrorString")

	cuModuleLoadDataEx  = declare("cuModuleLoadDataEx")
	cuModuleUnload      = declare("cuModuleUnload")
	cuModuleGetFunction = declare("cuModuleGetFunction")
	cuModuleGetGlobal   = declare("cuModuleGetGlobal_v2")
	cuFuncGetAttribute  = declare("cuFuncGetAttribute")
	cuFuncSetAttribute  = declare("cuFuncSetAttribute")
	cuLaunchKernel      = declare("cuLaunchKernel")

	cuMemAlloc            = declare("cuMemAlloc_v2")
	cuMemFree             = declare("cuMemFree_v2")
	cuMemHostAlloc        = declare("cuMemHostAlloc")
	cuMemFreeHost         = declare("cuMemFreeHost")
	cuMemAllocManaged     = declare("cuMemAllocManaged")
	cuMemHostRegister     = declare("cuMemHostRegister_v2")
	cuMemHostUnregister   = declare("cuMemHostUnregister")
	cuPointerGetAttribute = declare("cuPointerGetAttribute")

	cuMemcpyHtoDAsync = declare("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync = declare("cuMemcpyDtoHAsync_v2")
	cuMemcpyDtoDAsync = declare("cuMemcpyDtoDAsync_v2")
	cuMemcpyPeerAsync = declare("cuMemcpyPeerAsync")
	cuMemsetD8Async   = declare("cuMemsetD8Async")

	cuStreamCreate      = declare("cuStreamCreate")
	cuStreamDestroy     = declare("cuStreamDestroy_v2")
	cuStreamSynchronize = declare("cuStreamSynchronize")
	cuEventCreate       = declare("cuEventCreate")
	cuEventRecord       = declare("cuEventRecord")
	cuEventSynchronize  = declare("cuEventSynchronize")
	cuEventDestroy      = declare("cuEventDestroy_v2")

	// cuFuncGetParamInfo came with CUDA 12.4. Without it, arguments go unchecked.
	cuFuncGetParamInfo = &function{name: "cuFuncGetParamInfo"}
)

// Results.
const (
	errInvalidValue = 1
	errOutOfMemory  = 2
	errNotFound     = 500
)

// isSticky reports whether a result leaves its context unusable.
func isSticky(code int) bool {
	switch code {
	case 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911:
		return true
	}
	return false
}

// Attributes of a device, a function and a pointer.
const (
	deviceMaxGrid           = 5
	deviceBlockShared       = 8
	deviceWarpSize          = 10
	deviceProcessors        = 16
	deviceProcessorThreads  = 39
	deviceMajor             = 75
	deviceMinor             = 76
	devicePageableAccess    = 88
	functionMaxThreads      = 0
	functionStaticBytes     = 1
	functionMaxDynamicBytes = 8
	pointerOnDevice         = 3
)

// Flags and options.
const (
	streamNonBlocking  = 0x1
	eventSleepsUntimed = 0x1 | 0x2
	hostPortableMapped = 0x1 | 0x2
	attachGlobal       = 0x1
	limitStack         = 0
	limitHeap          = 2
	optionErrorLog     = 5
	optionErrorLogSize = 6
)
