package profile

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ProcessStart returns a time up to 10 ms before this process was forked, or the present if Linux does not tell.
func ProcessStart() time.Time {
	const startField, tick = 19, 10 * time.Millisecond // of the fields after the name; see proc_pid_stat(5)
	stat, _ := os.ReadFile("/proc/self/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var sinceBoot unix.Timespec
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) != nil {
		return time.Now()
	}
	ticks, err := strconv.ParseInt(fields[startField], 10, 64)
	if err != nil {
		return time.Now()
	}
	return time.Now().Add(min(0, time.Duration(ticks)*tick-time.Duration(sinceBoot.Nano())))
}
