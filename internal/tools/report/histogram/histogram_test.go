package histogram

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBucketsTileTheValues(t *testing.T) {
	for bucket := range 900 {
		require.Equal(t, bucket, Bucket(Floor(bucket)))
		require.Equal(t, bucket, Bucket(Floor(bucket+1)-1))
	}
}

func TestQuantiles(t *testing.T) {
	h := Histogram{}
	assert.Zero(t, h.Quantile(0.5))
	for value := range uint64(100_000) {
		h[Bucket(value)]++
	}
	for _, share := range []float64{0.5, 0.99, 0.999} {
		assert.InEpsilon(t, share*100_000, h.Quantile(share), 0.04)
	}
}
