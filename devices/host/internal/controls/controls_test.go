package controls

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/settings"
)

func read(environment map[string]string, device int) (_ Device, err error) {
	reader := &settings.Reader{Getenv: func(name string) string { return environment[name] }, Warn: func(e error) { err = errors.Join(err, e) }}
	d := Read(reader)(device)
	for _, setting := range reader.All {
		err = errors.Join(err, setting.Err)
	}
	return d, err
}

func TestTheNarrowestFormCounts(t *testing.T) {
	environment := map[string]string{"OMP_NUM_TEAMS_DEV_2": "9"}
	for i, name := range []string{"OMP_NUM_TEAMS", "OMP_NUM_TEAMS_ALL", "OMP_NUM_TEAMS_DEV", "OMP_NUM_TEAMS_DEV_1"} {
		environment[name] = string(rune('1' + i))
		d, err := read(environment, 1)
		require.NoError(t, err)
		assert.EqualValues(t, 1+i, d.Teams, name)
	}
}

func TestOrdinarySpellingsAgree(t *testing.T) {
	for _, text := range []string{"2048", "2M", " 2 m ", "2MB", "2MiB", "2097152B", "2048k"} {
		d, err := read(map[string]string{"OMP_STACKSIZE_DEV": text}, 0)
		require.NoError(t, err)
		assert.EqualValues(t, 2<<20, d.StackBytes, "%q", text)
	}
	d, err := read(map[string]string{
		"OMP_SCHEDULE_ALL": "Monotonic : GUIDED , 4\r", "OMP_NUM_THREADS_DEV": "4, 2", "OMP_DYNAMIC_DEV_0": "TRUE",
		"OMP_ALLOCATOR_DEV": "omp_const_mem_alloc", "OMP_WAIT_POLICY": "PASSIVE",
	}, 0)
	require.NoError(t, err)
	assert.Equal(t, Device{Waits: Passive, Controls: Controls{
		Threads: [maxLevels]int32{4, 2}, ActiveLevels: math.MaxInt32, Dynamic: 1, Schedule: math.MinInt32 | 3, Chunk: 4, Allocator: 3,
	}}, d)
}

func TestAMalformedValueIsNamedAndIgnored(t *testing.T) {
	unset, err := read(nil, 0)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"OMP_NUM_THREADS_DEV": "4,,2", "OMP_SCHEDULE_DEV_0": "dynamic,0", "OMP_STACKSIZE_DEV": "99999999999G", "OMP_THREAD_LIMIT_ALL": "-1",
	} {
		d, err := read(map[string]string{name: text}, 0)
		require.ErrorContains(t, err, name+`="`+text+`" is ignored: expected`)
		assert.Equal(t, unset, d)
	}
}
