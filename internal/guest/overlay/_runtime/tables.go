// Go reserves 1.1 GiB for tables that describe every possible address, and maps the few pages of them that describe its
// heap. ulimit -v counts it all. So the tables are only placed, in a part of the address space that Linux, the
// sanitizers and Go's heap leave alone. A page is added for each 2 GiB of heap, next to those that are there.

package runtime

import "unsafe"

const (
	guestTablesBegin, guestTablesEnd = 0x4400_0000_0000, 0x4c00_0000_0000
	guestTableSpace                  = 1 << 30 // more than any needs
)

var guestNextTable uintptr

// guestPlaceTable reserves the table after all if its place is taken, as under ThreadSanitizer.
func guestPlaceTable(size uintptr, name string) unsafe.Pointer {
	if guestNextTable == 0 { // by chance, as a process may have two copies of the library
		const places = (guestTablesEnd-guestTablesBegin)/guestTableSpace - summaryLevels - 1
		guestNextTable = guestTablesBegin + uintptr(bootstrapRand()%places)*guestTableSpace
	}
	begin := guestNextTable
	if guestNextTable += guestTableSpace; size <= guestTableSpace && guestIsFree(begin) && guestIsFree(begin+size-physPageSize) {
		return unsafe.Pointer(begin)
	}
	return sysReserve(nil, size, name)
}

func guestIsFree(page uintptr) bool {
	got, errno := mmap(unsafe.Pointer(page), physPageSize, _PROT_NONE, _MAP_ANON|_MAP_PRIVATE, -1, 0)
	if errno == 0 {
		munmap(got, physPageSize)
	}
	return errno == 0 && uintptr(got) == page
}

// guestMapTable never maps over what is the program's.
func guestMapTable(pages addrRange, stat *sysMemStat, name string) {
	begin := pages.base.addr()
	if begin >= guestTablesBegin && begin < guestTablesEnd && uintptr(sysReserve(unsafe.Pointer(begin), pages.size(), name)) != begin {
		throw("ferry: the program has mapped memory where Go keeps a table")
	}
	sysMap(unsafe.Pointer(begin), pages.size(), stat, name)
}
