//go:build amd64

// Package stack is the assembly of package guest, which as a package with C code can have none.
package stack

// Reserve makes room for the program's signal handlers, which run on whatever stack
// they interrupt. It grows the goroutine's stack to 1 MiB and touches none of it. The
// stack stays that large only with the setting gcshrinkstackoff=1.
func Reserve()
