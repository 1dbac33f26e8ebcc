//go:build linux && amd64

package trace

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// A library is what LLVM's libomptarget shows of its locks without any symbol of its own.
// Addresses count from where it is loaded.
type library struct {
	locks, unlocks []uint64 // the stubs through which it calls the C library
	lockCalls      []uint32 // the return addresses of the calls of locks
	register       uint64   // __tgt_register_lib
	exported       []elf.Symbol
	segments       []*elf.Prog
}

func readLibrary(path string) (*library, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	l := &library{segments: file.Progs}
	if l.exported, err = file.DynamicSymbols(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(l.exported, func(s elf.Symbol) bool { return s.Name == "__tgt_register_lib" }); i >= 0 {
		l.register = l.exported[i].Value
	}
	imports := map[uint64]string{}
	relocations, _ := section(file, ".rela.plt")
	for r := range slices.Chunk(relocations[:len(relocations)/24*24], 24) {
		if i := int(elf.R_SYM64(binary.LittleEndian.Uint64(r[8:]))); i > 0 && i <= len(l.exported) {
			imports[binary.LittleEndian.Uint64(r)] = l.exported[i-1].Name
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

// A site's number is twice its return address, and one more for its holds.
func (l *library) site(number uint32) string {
	address, name := uint64(number/2), []string{"wait", "hold ≤"}[number%2]
	for _, s := range l.exported {
		if address-s.Value < s.Size {
			return fmt.Sprintf("%s at %#x in %s", name, address, s.Name)
		}
	}
	return fmt.Sprintf("%s at %#x", name, address)
}

func (*library) subject(id uint64) (list, name string) { return "mutexes", fmt.Sprintf("%#x", id) }
