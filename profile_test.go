package ferry

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheProfileOfManyGoroutines(t *testing.T) {
	var profile, timeline strings.Builder
	rt, err := Open(&Options{Profile: &profile, Timeline: &timeline})
	require.NoError(t, err)
	add := Func("add", func(team *Team) error {
		Arg[[]int](team, 0)[0] += Arg[[]int](team, 1)[0]
		return nil
	})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			x, step := make([]int, 4), []int{1}
			for range 50 {
				assert.NoError(t, rt.Device(0).Submit(t.Context(), Target(add, Slice(ToFrom, x), Slice(To, step).Named("step"))).Wait(t.Context()))
			}
			assert.Equal(t, 50, x[0])
		})
	}
	group.Wait()
	require.NoError(t, rt.Close())
	assert.Regexp(t, `(?s)400 directives.*duplicate upload of step .* 39\d `, profile.String())
	assert.Equal(t, 400, strings.Count(timeline.String(), `"kernel add"`))
}
