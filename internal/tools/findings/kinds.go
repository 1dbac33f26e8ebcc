package findings

// The kinds of finding.
const (
	Stale         = "stale"
	LostWrite     = "lost-write"
	HostRead      = "host-read"
	HostFreed     = "host-freed"
	Leak          = "leak"
	Uninitialized = "uninitialized"
	Unmapped      = "unmapped-pointer"
	Overrun       = "overrun"
	Underrun      = "underrun"
	AbsentUpdate  = "absent-update"
	BadFree       = "bad-free"
	UseAfterFree  = "use-after-free"
	WrongDevice   = "wrong-device"
	Failure       = "failure"
)

// Repairs has each kind's usual repair.
var Repairs = map[string]string{
	Stale:         "add target update to(), or use map(always, to:)",
	HostRead:      "add target update from() before the host reads, or use map(always, from:): map(from:) copies only when the last reference goes",
	HostFreed:     "unmap the data, and wait for the deferred directives that use it, before freeing it",
	LostWrite:     "use map(from:) or map(tofrom:) where the last reference goes, or add target update from() before that",
	Leak:          "pair each target enter data with a target exit data, and each omp_target_alloc with an omp_target_free",
	Uninitialized: "use map(to:) or add target update to(): map(alloc:) and map(from:) copy nothing in, nor does map(to:) of present data",
	Unmapped:      "map what it points at, as in map(p[0:n])",
	Overrun:       "map a longer section, or correct the loop's end: a section is [first:length]",
	Underrun:      "map a section that starts earlier, or correct the loop's start",
	AbsentUpdate:  "map the whole of the data before the update",
	BadFree:       "free each block once, on the device that it came from",
	UseAfterFree:  "keep the block or the mapping until its last use",
	WrongDevice:   "name the device that the memory is on",
	Failure:       "see the cause above",
}
