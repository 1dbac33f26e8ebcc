package construct

import (
	"unsafe"

	"github.com/ferry/ferry/internal/loan"
	"github.com/ferry/ferry/mapping"
)

// Rows are a directive's rows as a compiler passes them: one array of Count words for each column.
// They must say all that the Source's list would, and last as long as the construct.
type Rows struct {
	Count                       int
	Bases, Begins, Sizes, Types *uint64
	Labels                      *uint64 // may be nil
}

// MaxRows is the most rows that a construct takes without a list.
const MaxRows = loan.Slots

const noRows = -1

// word reads a column. Making slices of the four would cost as much as borrowing an entry.
func word(column *uint64, row int) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(column), 8*row))
}

func (rows *Rows) span(row int) mapping.Range {
	begin := mapping.HostAddr(word(rows.Begins, row))
	return mapping.Range{Begin: begin, End: begin + mapping.HostAddr(word(rows.Sizes, row))}
}

func (rows *Rows) label(row int) uintptr {
	if rows.Labels == nil {
		return 0
	}
	return uintptr(word(rows.Labels, row))
}
