package nvptx

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/platform"
)

func TestACubinFitsLaterGPUsOfItsGeneration(t *testing.T) {
	header := func(abi byte, flags ...byte) Target {
		image := make([]byte, 64)
		image[8] = abi
		copy(image[48:], flags)
		return TargetOf(image)
	}
	assert.Equal(t, "sm_90", header(7, 90, 0x05, 90).String())
	assert.Equal(t, "sm_90a", header(7, 90, 0x0d, 90).String())
	assert.Equal(t, "sm_120", header(8, 2, 120).String())

	assert.Greater(t, Target{SM: 86}.Fit("sm_89"), Target{SM: 80}.Fit("sm_89"))
	assert.Positive(t, Target{SM: 80}.Fit("sm_89"))
	assert.Zero(t, Target{SM: 86}.Fit("sm_80"))
	assert.Zero(t, Target{SM: 80}.Fit("sm_90"))
	assert.Zero(t, Target{SM: 100, Exact: true}.Fit("sm_103"))
}

// The modes and settings here are those that clang 19's images cannot show on the simulator.
func TestGeometry(t *testing.T) {
	limits := Limits{Teams: 1 << 20, Threads: 1024, Warp: 32}
	for name, c := range map[string]struct {
		mode        Mode
		launch      devices.Launch
		settings    Settings
		grid, block [3]uint32
	}{
		"bare": {
			mode: Bare, launch: devices.Launch{Teams: [3]uint32{4, 2}, Threads: [3]uint32{8, 0, 3}},
			grid: [3]uint32{4, 2, 1}, block: [3]uint32{8, 1, 3},
		},
		"no loop": {
			mode: NoLoop, launch: devices.Launch{Trips: 1_000_001}, settings: Settings{MaxTeams: 2},
			grid: [3]uint32{7813, 1, 1}, block: [3]uint32{128, 1, 1},
		},
		"the largest thread limit": {
			mode: Generic, launch: devices.Launch{Threads: [3]uint32{1<<32 - 1}, Trips: 1 << 63}, settings: Settings{BlockPerTrip: true},
			grid: [3]uint32{1 << 20, 1, 1}, block: [3]uint32{1024, 1, 1},
		},
	} {
		grid, block := (&Environment{Mode: c.mode}).Geometry(&c.launch, limits, &c.settings)
		assert.Equal(t, [2][3]uint32{c.grid, c.block}, [2][3]uint32{grid, block}, name)
	}
}

func TestWhatALaunchNeeds(t *testing.T) {
	old, current := clang.LaunchOf(3), clang.LaunchOf(5)
	reduces, limits := Environment{ReductionSize: 24, ReductionLength: 1024}, Limits{DynamicShared: 1000}
	for name, c := range map[string]struct {
		environment Environment
		region      platform.Region
		asked       uint32
		want        Needs
	}{
		"nothing":               {region: platform.Region{Launch: current}},
		"the image's length":    {reduces, platform.Region{Launch: old}, 5000, Needs{SharedBytes: 5000, EnvironmentBytes: 16, ReductionBytes: 24 * 1024}},
		"a place for each team": {reduces, platform.Region{Launch: current}, 0, Needs{EnvironmentBytes: 32, ReductionBytes: 24 * 3200}},
		"memory that fits": {
			region: platform.Region{Launch: current, Fallback: clang.DeviceMemory}, asked: 1000,
			want: Needs{SharedBytes: 1000, EnvironmentBytes: 32, teamBytes: 1000},
		},
		"memory that does not": {
			region: platform.Region{Launch: current, Fallback: clang.DeviceMemory}, asked: 1 << 31,
			want: Needs{EnvironmentBytes: 32, FallbackBytes: 3200 << 31, teamBytes: 1 << 31, fallback: clang.DeviceMemory},
		},
	} {
		got, err := c.environment.Needs(&c.region, [3]uint32{3200, 1, 1}, c.asked, limits, new(Settings))
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func FuzzCubins(f *testing.F) {
	if self, err := os.ReadFile("/usr/lib/x86_64-linux-gnu/crt1.o"); err == nil { // any small ELF file with symbols
		f.Add(bytes.ReplaceAll(self, []byte("_dl_relocate_static_pie"), []byte("some_kernel_environment")))
	}
	f.Add([]byte("\x7fELF"))
	cubins, err := filepath.Glob("../../../../build/fuzz/*.cubin") // make fuzz builds these
	require.NoError(f, err)
	for _, path := range cubins {
		cubin, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(cubin)
	}
	f.Fuzz(func(t *testing.T, contents []byte) {
		image, err := Read(contents)
		assert.Equal(t, image == nil, err != nil)
		assert.GreaterOrEqual(t, TargetOf(contents).Fit("sm_90"), 0)
	})
}
