// Package all links in every platform that compiled programs can use.
package all

import (
	_ "github.com/ferry/ferry/devices/cuda" // NVIDIA GPUs
	_ "github.com/ferry/ferry/devices/host" // the host's processors
	_ "github.com/ferry/ferry/devices/llvm" // whatever LLVM's own runtime can drive
)
