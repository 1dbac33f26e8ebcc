//go:build amd64

// Package stack makes room on a goroutine's stack for the signal handlers of a C
// program, which run on whatever stack they interrupt.
package stack

// Reserve grows the calling goroutine's stack to 1 MiB and touches none of it.
// The stack stays that large only with the setting gcshrinkstackoff=1.
func Reserve()
