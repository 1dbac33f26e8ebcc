//go:build linux && amd64

package test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferry/ferry"
)

func openRuntime(t *testing.T, options *ferry.Options) *ferry.Runtime {
	rt, err := ferry.Open(options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rt.Close()) })
	return rt
}

func plainFunctions(t *testing.T, flags ...string) []byte {
	return []byte(readFile(t, compileWith(t, "clang-22", "testdata/functions.c", append(flags, "-O2", "-shared", "-fPIC")...)))
}

func TestGoValuesReachACFunction(t *testing.T) {
	t.Parallel()
	type meters float32
	type pair struct{ X, Y float32 }
	type mixed struct {
		X float32
		N int32
	}
	d, image := openRuntime(t, nil).Device(0), ferry.NewImage(plainFunctions(t))
	run := func(name string, args ...ferry.Map) {
		require.NoError(t, d.Run(t.Context(), ferry.Target(image.Kernel(name), args...)))
	}

	y := []float32{1, 2}
	run("scale", ferry.Slice(ferry.ToFrom, y), ferry.Value(float32(2)), ferry.Value(len(y)), ferry.Value(0.5))
	run("scale", ferry.Slice(ferry.ToFrom, y), ferry.Value(meters(-1)), ferry.Value(int32(1)), ferry.Value(0.0))
	assert.Equal(t, []float32{-2.5, 4.5}, y)

	parts := make([]float64, 10)
	run("aggregates", ferry.Slice(ferry.From, parts), ferry.Value(complex64(1+2i)), ferry.Value(pair{3, 4}), ferry.Value(struct{}{}),
		ferry.Value(mixed{5, -6}), ferry.Value([2]float32{7, 8}), ferry.Value(9+10i))
	assert.Equal(t, []float64{1, 2, 3, 4, 5, -6, 7, 8, 9, 10}, parts)

	integers := make([]int64, 6)
	run("narrow", ferry.Slice(ferry.From, integers), ferry.Value(int8(-1)), ferry.Value(int16(-2)), ferry.Value(int32(-3)),
		ferry.Value(uint8(255)), ferry.Value(true), ferry.Value(int8(-6)))
	assert.Equal(t, []int64{-1, -2, -3, 255, 1, -6}, integers)
	run("__omp_offloading_1_2_region_l3", ferry.Slice(ferry.From, integers), ferry.Value(1.5))
	assert.EqualValues(t, math.Float64bits(1.5), integers[0])

	floats := make([]float32, 5)
	args := []ferry.Map{ferry.Slice(ferry.From, floats)}
	for i := range 9 {
		args = append(args, ferry.Value(float32(i+1)))
	}
	run("ten_floats", append(args, ferry.Value(int32(-10)), ferry.Value(float32(11)))...)
	assert.Equal(t, []float32{1, 8, 9, -10, 11}, floats)

	rapid.Check(t, func(r *rapid.T) {
		kinds := rapid.SliceOfN(rapid.SampledFrom([]byte("dlc")), 1, 40).Draw(r, "kinds")
		got, want := make([]float64, len(kinds)), make([]float64, len(kinds))
		args := []ferry.Map{ferry.Slice(ferry.From, got), ferry.Slice(ferry.To, append(kinds, 0))}
		for i, kind := range kinds {
			want[i] = float64(-1 - i)
			args = append(args, map[byte]ferry.Map{'d': ferry.Value(want[i]), 'l': ferry.Value(-1 - i), 'c': ferry.Value(int8(-1 - i))}[kind])
		}
		require.NoError(r, d.Run(t.Context(), ferry.Target(image.Kernel("any_mix"), args...)))
		assert.Equal(r, want, got)
	})
}

func TestOnlyAnImagesOwnFunctionsAreKernels(t *testing.T) {
	t.Parallel()
	d := openRuntime(t, nil).Device(0)
	for _, code := range [][]byte{plainFunctions(t), plainFunctions(t, "-Wl,-z,noseparate-code")} {
		image := ferry.NewImage(code)
		for want, names := range map[string][]string{
			"is data of the image, not a function": {"variable", "constant", "zeroed", "of_thread", "label"},
			"only a library that it uses does":     {"exit", "abort", "stdout"},
			"the image does not define":            {"", "missing", "quit\x00", "quit\x00more"},
		} {
			for _, name := range names {
				assert.ErrorContains(t, d.Run(t.Context(), ferry.Target(image.Kernel(name))), want, "%q", name)
			}
		}
		for size := 0; size < len(code); size += 199 {
			assert.ErrorContains(t, d.Run(t.Context(), ferry.Target(ferry.NewImage(code[:size]).Kernel("quit"))), "not a whole shared object")
		}
	}
}
