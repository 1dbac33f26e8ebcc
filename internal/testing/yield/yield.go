// Package yield marks the race windows of ferry's concurrent code, so that a
// test can stop a goroutine inside one. The marks exist under the race detector
// or the build tag ferry_yield, and compile to nothing otherwise.
package yield

import "sync/atomic"

var hook atomic.Pointer[func(point string)]

// Point hands control to the hook, if a test has set one.
func Point(name string) {
	if Enabled {
		if f := hook.Load(); f != nil {
			(*f)(name)
		}
	}
}

// SetHook makes every Point call f until the returned function is called.
func SetHook(f func(point string)) (unset func()) {
	hook.Store(&f)
	return func() { hook.Store(nil) }
}
