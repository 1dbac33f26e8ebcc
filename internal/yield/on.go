//go:build race || ferry_yield

package yield

// Enabled reports whether this build has yield points.
const Enabled = true
