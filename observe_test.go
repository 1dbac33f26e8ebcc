package ferry

import (
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCheckAndTheProfileOfAGoProgram(t *testing.T) {
	var check, profile, timeline strings.Builder
	rt, err := Open(&Options{Check: &check, Profile: &profile, Timeline: &timeline})
	require.NoError(t, err)
	overrun := Func("overrun", func(team *Team) error {
		unsafe.Slice(&Arg[[]int](team, 0)[0], 4)[3] = 1 // device memory, which is outside the Go heap
		return nil
	})
	x, y := make([]int, 3, 4), make([]int, 100) // aligned to 32 bytes, so the overrun lands in padding and not on the guard page
	for range 3 {
		require.NoError(t, rt.Device(0).Run(t.Context(), Target(overrun, Slice(To, x).Named("x"))))
	}
	require.NoError(t, rt.Device(1).Submit(t.Context(), Enter(Slice(To, y).Named("y"))).Wait(t.Context()))
	require.ErrorIs(t, rt.Close(), ErrCheckFailed)

	assert.Regexp(t, `observe_test.go:22: error: overrun: x: .* \(3 times\)`, check.String())
	assert.Contains(t, check.String(), "observe_test.go:24: error: leak: y")
	assert.Regexp(t, `duplicate upload of x .* 2 .*observe_test.go:22`, profile.String())
	assert.Contains(t, timeline.String(), `"kernel overrun"`)
}

func TestTheCheckSurvivesAGoKernelThatRunsFarOut(t *testing.T) {
	for _, teams := range []int{1, 4} {
		var check strings.Builder
		rt, err := Open(&Options{Check: &check})
		require.NoError(t, err)
		far := Func("far", func(team *Team) error {
			unsafe.Slice(&Arg[[]int64](team, 0)[0], 2000)[1999] = 1
			return nil
		})
		require.ErrorContains(t, rt.Device(0).Run(t.Context(), Target(far, Slice(ToFrom, make([]int64, 3)).Named("x")).Teams(teams)), "invalid memory address")
		require.ErrorIs(t, rt.Close(), ErrCheckFailed)
		assert.Regexp(t, `error: overrun: x: the kernel reaches byte 15992, and there are 24.*\n  Statement:\n.*observe_test.go:39 `, check.String())
		assert.Contains(t, check.String(), "findings: 1,")
	}
}

func TestTheCheckPassesADeepCopy(t *testing.T) {
	type node struct {
		Next   *node
		Values []int
	}
	var check strings.Builder
	rt, err := Open(&Options{Check: &check})
	require.NoError(t, err)
	list := &node{Next: &node{Values: []int{1}}}
	require.NoError(t, rt.Device(0).Run(t.Context(), Target(Func("add", func(team *Team) error {
		Arg[*node](team, 0).Next.Values[0]++
		return nil
	}), Pointer(ToFrom, list))))
	require.NoError(t, rt.Close())
	assert.Contains(t, check.String(), "findings: 0, notes: 0")
}

func TestTheCheckPassesHandlesAndBuffersOnAnyDevice(t *testing.T) {
	var check, profile strings.Builder
	rt := open(t, &Options{Check: &check, Profile: &profile, Budgets: []uint64{0, 2 * tileBytes, 0, 0}})
	tiles, h := registerTiles(t, rt, 3)
	tree, err := RegisterPointer(rt, grow(3))
	require.NoError(t, err)
	for _, d := range rt.Devices() {
		buffer, err := NewBuffer[int](d, 1)
		require.NoError(t, err)
		run(t, d, Target(with(func(x []int) { clear(x) }), h[0].Write()), Target(increment, h[1].ReadWrite(), h[0].Read()), Target(increment, h[2].ReadWrite()),
			Target(with(func(b *branch) { b.Left.Value++ }), tree.ReadWrite()), Target(with(func(x []int) { x[0] = 1 }), buffer.Arg()), Free(buffer))
	}
	require.NoError(t, rt.Close())
	assert.Contains(t, check.String(), "findings: 0, notes: 0")
	assert.Equal(t, 4, tiles[1][0])
}
