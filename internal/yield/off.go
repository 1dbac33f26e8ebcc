//go:build !race && !ferry_yield

package yield

// Enabled reports whether this build has yield points, and Racing whether it has the race detector.
const Enabled, Racing = false, false
