package check

import "slices"

// What a report says was left out. None names a kind of finding, since users search reports for those.
const (
	skippedLaunch       = "a kernel's reads of a variable, to save time (--thorough follows them)"
	skippedInKernel     = "the rest of a kernel's accesses to some pages, to save time (--thorough follows them) or as one thread may have hidden another's write"
	skippedOnHost       = "the rest of the host's accesses to some pages, to save time (--thorough follows them) or as one thread may have hidden another's write"
	skippedCompare      = "the comparison of a large variable with the host's, to save time (--thorough makes it)"
	skippedUnordered    = "some changes of the host's, which a kernel that was not compared before may have overwritten"
	skippedPointers     = "some of the pointers in a kernel's data, to save time (--thorough takes them all)"
	skippedDropped      = "the host's later reads of old results that were dropped, to save memory (--thorough keeps them)"
	skippedPointerTable = "the host's reads of a large variable in which the device has pointers of its own"
	skippedPages        = "the accesses to pages that could not be protected"
	skippedUnpaged      = "the accesses to a block, as only the first 12,000 at a time have pages of their own"
	skippedHostless     = "the comparison of a variable whose host memory cannot be read"

	foreignMemory = "Not checked on %s, whose memory ferry cannot watch: any access of a kernel or of the host. Directives and copies were."
	seesNothing   = "No read of a kernel or of the host was seen: this is a Go program, or runs under valgrind, uses io_uring, or handles SIGSEGV where its system calls cannot be followed."
	seesNoHost    = "The host's reads and frees, pointers within mapped data and declare target variables were not checked. That needs Linux 5.11, no sanitizer, and ferry loaded before the program's first thread."
	seesNoHeap    = "The host's blocks and frees, and pointers to them within mapped data, were not checked. That needs the malloc of glibc 2.35 or later."
)

func (c *Checker) skip(what string) { c.coverage.Skipped[what]++ }

func (c *Checker) mention(unchecked string) {
	if !slices.Contains(c.unchecked, unchecked) {
		c.unchecked = append(c.unchecked, unchecked)
	}
}

func (c *Checker) mentionSight(sight Sight) {
	if sight < SeesHeap {
		c.mention([]string{SeesNothing: seesNothing, SeesDevices: seesNoHost, SeesHost: seesNoHeap}[sight])
	}
}
