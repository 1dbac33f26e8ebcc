package settings

import (
	"fmt"
	"math"
)

// PerDevice reads one of OpenMP's variables that may differ between devices. The result gives a device the value of the
// first of NAME_DEV_<its number>, NAME_DEV, NAME_ALL and NAME that is set, or else unset. Device -1 has no number.
func PerDevice[T any](r *Reader, name, meaning string, unset T, parse func(string) (T, error)) func(device int) T {
	value := unset
	for _, suffix := range []string{"", "_ALL", "_DEV"} {
		var setting Setting
		value, setting = parsed(r, name+suffix, meaning, value, parse)
		setting.ByLibomp = suffix != "_DEV" // the host has those two as well
		if suffix == "" || setting.IsSet || setting.Err != nil {
			r.list(setting)
		}
	}
	return func(device int) T {
		own, setting := parsed(r, fmt.Sprint(name, "_DEV_", device), meaning, value, parse)
		if setting.Err != nil && r.Warn != nil {
			r.Warn(setting.Err)
		}
		return own
	}
}

// TeamCounts reads the two variables that every platform has.
func (r *Reader) TeamCounts() (teams, threads func(device int) int) {
	count := WholeNumber(0, math.MaxInt32)
	return PerDevice(r, "OMP_NUM_TEAMS", "the teams of a kernel on a host device; the most blocks on a GPU", 0, count),
		PerDevice(r, "OMP_TEAMS_THREAD_LIMIT", "the most threads of a team", 0, count)
}

// KeptBlock returns the bytes of the largest freed GPU block to keep, or -1.
func (r *Reader) KeptBlock() int {
	return r.Integer("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "the bytes of the largest freed GPU block to keep; -1 lets ferry choose", -1, -1, math.MaxInt)
}
