//go:build race

package yield

// Whether this build has yield points, and the race detector.
const (
	Enabled = true
	Racing  = true
)
