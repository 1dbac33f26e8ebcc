package mapping

// Type is the map type and the modifiers of a list item. The values are those
// that clang and flang emit.
type Type uint64

// The bits of a Type. With neither To nor From an item is alloc or release.
const (
	To          Type = 0x1
	From        Type = 0x2
	Always      Type = 0x4
	Delete      Type = 0x8
	PtrAndObj   Type = 0x10 // the base is the address of a pointer, the range its pointee
	TargetParam Type = 0x20 // the item yields a kernel argument
	ReturnParam Type = 0x40 // use_device_ptr or use_device_addr
	Private     Type = 0x80 // storage for one launch; firstprivate with To
	Literal     Type = 0x100
	Implicit    Type = 0x200 // made by the compiler, and allowed to overlap in part
	Close       Type = 0x400
	Present     Type = 0x1000
	OmpxHold    Type = 0x2000
	Attach      Type = 0x4000 // attach the pointer at the base; maps nothing
	Nullify     Type = 0x8000 // a ReturnParam that is absent gives null
)

// Bits of ferry's own, above those of the compilers.
const (
	// LookupOnly marks an item that is only translated: it maps and counts nothing.
	LookupOnly Type = 1 << 33
	// BasePointer marks the item that a List adds for the pointer of a PtrAndObj row. It follows the pointee's.
	BasePointer Type = 1 << 34

	goHeader Type = 1 << 32 // the link of a Go pointer, string or slice
)

const (
	directions = To | From
	// rowBits are those that a row passes on to its items.
	rowBits Type = 1<<32 - 1 | LookupOnly
	// memberOf is a compiler's field for one more than the index of the row of a member's struct.
	memberOf Type = 0xffff << 48
)

// Has reports whether t has any of the bits.
func (t Type) Has(bits Type) bool { return t&bits != 0 }
