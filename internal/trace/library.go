//go:build linux && amd64

package trace

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// A library is what LLVM's libomptarget shows of its locks without any symbol of its own.
// Addresses count from where it is loaded.
type library struct {
	locks, unlocks []uint64          // the stubs through which it calls the C library
	lockCalls      []uint32          // the return addresses of the calls of locks
	register       uint64            // __tgt_register_lib
	entries        map[uint64]string // the functions that programs call
	exported       []elf.Symbol
	segments       []*elf.Prog
}

var (
	entryPoint = regexp.MustCompile(`^(__tgt_|(llvm_)?omp_target_|omp_get_mapped_ptr)`)
	// Mappers call the first two in the middle of a directive, and libomp calls the others again and again.
	calledWithin = regexp.MustCompile(`^__tgt_(push_mapper_component|mapper_num_components|target_nowait_query|target_sync)$`)
)

func readLibrary(path string) (*library, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	l := &library{segments: file.Progs, entries: map[uint64]string{}}
	exported, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	l.exported = exported
	for _, s := range exported {
		if s.Name == "__tgt_register_lib" {
			l.register = s.Value
		}
		if s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC && entryPoint.MatchString(s.Name) && !calledWithin.MatchString(s.Name) {
			l.entries[s.Value] = s.Name
		}
	}
	imports := map[uint64]string{}
	relocations, _ := section(file, ".rela.plt")
	for r := range slices.Chunk(relocations[:len(relocations)/24*24], 24) {
		if i := int(elf.R_SYM64(binary.LittleEndian.Uint64(r[8:]))); i > 0 && i <= len(exported) {
			imports[binary.LittleEndian.Uint64(r)] = exported[i-1].Name
		}
	}
	for _, name := range []string{".plt", ".plt.sec"} {
		branches(file, name, "\xff\x25", func(next, slot uint64) {
			switch stub := (next - 6) &^ 15; imports[slot] {
			case "pthread_mutex_lock", "pthread_rwlock_rdlock", "pthread_rwlock_wrlock":
				l.locks = append(l.locks, stub)
			case "pthread_mutex_unlock", "pthread_rwlock_unlock":
				l.unlocks = append(l.unlocks, stub)
			}
		})
	}
	branches(file, ".text", "\xe8", func(next, callee uint64) {
		if slices.Contains(l.locks, callee) {
			l.lockCalls = append(l.lockCalls, uint32(next))
		}
	})
	if l.lockCalls == nil || l.register == 0 {
		return nil, errors.New("it makes no call of pthread_mutex_lock through a PLT, or is no libomptarget")
	}
	return l, nil
}

func section(file *elf.File, name string) (contents []byte, address uint64) {
	if s := file.Section(name); s != nil {
		contents, _ = s.Data()
		return contents, s.Addr
	}
	return nil, 0
}

// branches finds the bytes that look like an opcode and a relative address.
func branches(file *elf.File, name, opcode string, found func(next, target uint64)) {
	code, address := section(file, name)
	for at := 0; at+len(opcode)+4 <= len(code); at++ {
		if bytes.HasPrefix(code[at:], []byte(opcode)) {
			next := address + uint64(at+len(opcode)+4)
			found(next, next+uint64(int32(binary.LittleEndian.Uint32(code[at+len(opcode):]))))
		}
	}
}

func (l *library) fileOffset(address uint64) uint64 {
	for _, s := range l.segments {
		if s.Type == elf.PT_LOAD && address-s.Vaddr < s.Filesz {
			return address - s.Vaddr + s.Off
		}
	}
	return address
}

func (l *library) size() (end uint64) {
	for _, s := range l.segments {
		end = max(end, s.Vaddr+s.Memsz)
	}
	return end
}

type llvmNames struct {
	library *library
	callers *callers
}

// A site's number is twice its return address, and one more for its holds.
func (n llvmNames) site(number uint32, from origin) SiteName {
	s := SiteName{Name: fmt.Sprintf("%s at %#x", []string{"wait", "hold ≤"}[number%2], number/2), Entry: n.library.entries[from.Entry]}
	if s.Entry != "" {
		caller := n.callers.of(from.Caller)
		s.Name, s.Caller = fmt.Sprintf("%s in %s from %v", s.Name, s.Entry, caller), caller.place
	} else if i := slices.IndexFunc(n.library.exported, func(e elf.Symbol) bool { return uint64(number/2)-e.Value < e.Size }); i >= 0 {
		s.Name += " in " + n.library.exported[i].Name
	}
	return s
}

func (llvmNames) subject(id uint64) (list, name string) { return "mutexes", fmt.Sprintf("%#x", id) }
