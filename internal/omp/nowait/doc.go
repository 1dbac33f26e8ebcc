//go:build linux && amd64 && cgo

// Package nowait runs the directives that have nowait, in place of libomp's helper threads. It
// is C, as it calls libomp and the program's code. queue.h has its design.
package nowait

// #cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -fvisibility=hidden
import "C"

import _ "github.com/ferry/ferry/internal/workers" // its C code is called from here
