package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestABusyMachineLeavesAsManyFaultsToSpend(t *testing.T) {
	const work = 200 * time.Millisecond
	credit := func(count uint64, work, slowdown time.Duration) int {
		b := budget{began: time.Now().Add(time.Hour)} // so the program has no time of its own
		return b.credit(forNews, Faults{Count: count, Time: slowdown * work, Work: work})
	}
	onAQuietOne := credit(10_000, work, 1)
	assert.InEpsilon(t, (2*time.Second-300*time.Millisecond)/(30*time.Microsecond), onAQuietOne, 0.02)
	assert.InEpsilon(t, onAQuietOne, credit(10_000, work, 20), 0.02)
	assert.Zero(t, credit(70_000, 7*work, 20))
}
