//go:build linux && amd64 && cgo

// Package loaded looks into the executable and the libraries that are in memory, and changes
// what they import. loaded.h has the interface.
package loaded

// #cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -fvisibility=hidden
// #cgo LDFLAGS: -ldl
import "C"
