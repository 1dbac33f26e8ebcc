package queue

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errTest = errors.New("test failure")

func TestAnErrorReachesEveryKindOfWaiter(t *testing.T) {
	const each = 20
	for range 50 {
		var f Future
		var told atomic.Int32
		tell := func(err error) {
			if errors.Is(err, errTest) {
				told.Add(1)
			}
		}
		var all sync.WaitGroup
		for range each {
			all.Go(func() { tell(f.Wait()) })
			all.Go(func() { f.OnComplete(tell) })
			all.Go(func() {
				<-f.Done()
				_, err := f.Poll()
				tell(err)
			})
		}
		all.Go(func() { f.Complete(errTest) })
		all.Wait()
		require.EqualValues(t, 3*each, told.Load())
	}
}

func TestOnlyTheFirstCompletionCounts(t *testing.T) {
	var f Future
	done, _ := f.Poll()
	require.False(t, done)
	var order []int
	for i := range 3 {
		f.OnComplete(func(error) { order = append(order, i) })
	}
	assert.True(t, f.Complete(nil))
	assert.False(t, f.Complete(errTest))
	require.NoError(t, f.Wait())
	assert.Equal(t, []int{0, 1, 2}, order)
}

func TestJoinWaitsForAllAndKeepsTheFirstError(t *testing.T) {
	a, b, c := new(Future), new(Future), new(Future)
	joined := Join(a, b, c)
	c.Complete(errors.New("later in the list"))
	b.Complete(errTest)
	done, _ := joined.Poll()
	require.False(t, done, "a failure must not end the join while other work runs")
	a.Complete(nil)
	require.ErrorIs(t, joined.Wait(), errTest)
	require.NoError(t, Join().Wait())
}
