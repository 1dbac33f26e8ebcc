//go:build !race && !ferry_yield

package yield

// Whether this build has yield points, and the race detector.
const (
	Enabled = false
	Racing  = false
)
