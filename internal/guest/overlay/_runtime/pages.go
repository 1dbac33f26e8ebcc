package runtime

import "unsafe"

// guestPreferHugePages follows each growth of the heap. In a large table each step of a lookup misses the TLB
// too (bench -w lookup). A small heap keeps small pages, and so do stacks, which are large and mostly untouched.
func guestPreferHugePages(begin, size, wantedPages uintptr) {
	const largeHeap = 48 << 20 // with the ballast, and the garbage of a small table
	if gcController.heapLive.Load() > largeHeap && wantedPages*pageSize <= maxSmallSize {
		sysHugePage(unsafe.Pointer(begin), size)
	}
}
