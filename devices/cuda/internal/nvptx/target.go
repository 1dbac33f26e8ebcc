package nvptx

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// A Target is the GPU that a cubin was built for.
type Target struct {
	SM    int  // such as 90
	Exact bool // as with sm_90a, which no later GPU runs
}

// TargetOf reads a cubin's header. The SM is 0 if there is none.
func TargetOf(image []byte) Target {
	const flagsOffset, wideABI = 48, 8
	if len(image) < flagsOffset+4 {
		return Target{}
	}
	flags := binary.LittleEndian.Uint32(image[flagsOffset:])
	if image[elf.EI_ABIVERSION] >= wideABI {
		return Target{int(flags >> 8 & 0xff), flags&0x8 != 0 || statesExact(image)}
	}
	return Target{int(flags & 0xff), flags&0x800 != 0}
}

// statesExact looks where CUDA 13 says so, as it sets no flag. Each attribute there
// has a format, a number and two bytes: its value, or the length of the value that follows.
func statesExact(image []byte) bool {
	const formatSized, acceleratorTarget = 4, 9
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return false
	}
	for rest := bytesOf(file.Section(".nv.compat"), image); len(rest) >= 4; {
		format, attribute, value := rest[0], rest[1], int(binary.LittleEndian.Uint16(rest[2:]))
		if rest = rest[4:]; format == formatSized {
			rest = rest[min(value, len(rest)):]
		} else if attribute == acceleratorTarget {
			return value != 0
		}
	}
	return false
}

func (t Target) String() string {
	if t.Exact {
		return fmt.Sprintf("sm_%da", t.SM)
	}
	return fmt.Sprint("sm_", t.SM)
}

// Fit is 0 if a GPU of that architecture cannot run the cubin, and higher the closer they are.
func (t Target) Fit(architecture string) int {
	sm, _ := strconv.Atoi(strings.TrimPrefix(architecture, "sm_"))
	if t.SM/10 != sm/10 || t.SM > sm || t.Exact && t.SM != sm {
		return 0
	}
	return t.SM
}
