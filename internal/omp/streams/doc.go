//go:build linux && amd64 && cgo

// Package streams has the streams and futures of ferry.h. It is C, as it calls libomp and the
// program's code. graph.h has its design.
package streams

// #cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -fvisibility=hidden
import "C"

import _ "github.com/ferry/ferry/internal/omp/nowait" // its C code is called from here
