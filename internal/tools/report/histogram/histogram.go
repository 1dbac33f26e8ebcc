// Package histogram counts durations in buckets whose width is a sixteenth of their size.
package histogram

import (
	"maps"
	"math/bits"
	"slices"
)

// Steps is the number of buckets in each doubling.
const Steps = 16

// A Histogram holds the count of each bucket that is not empty.
type Histogram map[int]uint64

// Bucket returns the bucket of a value.
func Bucket(value uint64) int {
	shift := max(bits.Len64(value)-5, 0)
	return shift*Steps + int(value>>shift)
}

// Floor returns the least value of a bucket.
func Floor(bucket int) uint64 {
	shift := max(bucket/Steps-1, 0)
	return uint64(bucket-shift*Steps) << shift
}

// Merge adds the counts of other to h.
func (h Histogram) Merge(other Histogram) {
	for bucket, count := range other {
		h[bucket] += count
	}
}

// Count returns the number of values.
func (h Histogram) Count() (total uint64) {
	for _, count := range h {
		total += count
	}
	return total
}

// Quantile returns the middle of the bucket that holds the given share of the values, or 0.
func (h Histogram) Quantile(share float64) uint64 {
	rest := share * float64(h.Count())
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		if rest -= float64(h[bucket]); rest <= 0 {
			return (Floor(bucket) + Floor(bucket+1) - 1) / 2
		}
	}
	return 0
}
