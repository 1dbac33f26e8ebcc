//go:build linux && amd64

package trace

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// A key names one line of a list. The histogram's lines have a map of their own, with room for all.
type key struct {
	Origin     origin
	Site, List uint32
	ID         uint64
	Name       [48]byte
}

const (
	byBucket  = iota
	bySubject // a shard or a mutex
	byThread
	byName
)

// globals is the one value of an array map.
type globals struct{ Lost, Hits, Base uint64 }

const lostAt, hitsAt, baseAt = 0, 8, 16

// The programs' local variables, as offsets in their frames.
const (
	keyEntry, keyCaller              = -80, -72
	keySite, keyList, keyID, keyName = -64, -60, -56, -48

	zeroTotals = -112

	duration, weight, retries, subject = -120, -128, -136, -144

	// The key of a hold is the thread and the subject, which lie side by side.
	thread, process = -152, -148

	scratch = -320 // 160 bytes
)

// Offsets in x86-64's pt_regs.
const regR10, regR9, regR8, regCX, regDX, regSI, regDI, regIP, regSP = 56, 64, 72, 88, 96, 104, 112, 128, 152

// An assembler writes one program. R6 holds the context throughout.
type assembler struct {
	*Tracer
	code   asm.Instructions
	labels int
}

const exit = "exit"

func (a *assembler) emit(code ...asm.Instruction) { a.code = append(a.code, code...) }

func (a *assembler) newLabel() string {
	a.labels++
	return fmt.Sprint("label", a.labels)
}

func (a *assembler) label(name string) { a.emit(asm.Mov.Imm(asm.R5, 0).WithSymbol(name)) }

func load(dst asm.Register, local int16) asm.Instruction {
	return asm.LoadMem(dst, asm.RFP, local, asm.DWord)
}

func store(local int16, src asm.Register) asm.Instruction {
	return asm.StoreMem(asm.RFP, local, src, asm.DWord)
}

func addTo(base asm.Register, offset int16, src asm.Register) asm.Instruction {
	return asm.AddAtomic.Mem(base, src, asm.DWord, offset)
}

func (a *assembler) address(dst asm.Register, local int16) {
	a.emit(asm.Mov.Reg(dst, asm.RFP), asm.Add.Imm(dst, int32(local)))
}

func (a *assembler) set(local int16, value int32) {
	a.emit(asm.Mov.Imm(asm.R1, value), store(local, asm.R1))
}

// keep copies a word of the context to a local.
func (a *assembler) keep(local, offset int16) {
	a.emit(asm.LoadMem(asm.R1, asm.R6, offset, asm.DWord), store(local, asm.R1))
}

func (a *assembler) global(dst asm.Register, offset int16) {
	a.emit(asm.LoadMapValue(dst, a.globals.FD(), 0), asm.LoadMem(dst, dst, offset, asm.DWord))
}

func (a *assembler) increment(offset int16) {
	a.emit(asm.LoadMapValue(asm.R1, a.globals.FD(), 0), asm.Mov.Imm(asm.R2, 1), addTo(asm.R1, offset, asm.R2))
}

// onMap calls a helper with a map and a local key.
func (a *assembler) onMap(helper asm.BuiltinFunc, m *ebpf.Map, key int16) {
	a.emit(asm.LoadMapPtr(asm.R1, m.FD()))
	a.address(asm.R2, key)
	a.emit(helper.Call())
}

func (a *assembler) update(m *ebpf.Map, key, value int16, flags ebpf.MapUpdateFlags) {
	a.address(asm.R3, value)
	a.emit(asm.Mov.Imm(asm.R4, int32(flags)))
	a.onMap(asm.FnMapUpdateElem, m, key)
}

// read copies size bytes from the address in R3 to a local.
func (a *assembler) read(helper asm.BuiltinFunc, local int16, size int32) {
	a.address(asm.R1, local)
	a.emit(asm.Mov.Imm(asm.R2, size), helper.Call())
}

// onlyOurProcess sets thread, and exits in any other process. The numbers are those of the process's own namespace.
func (a *assembler) onlyOurProcess() {
	a.emit(asm.LoadImm(asm.R1, int64(a.target.namespace.Dev), asm.DWord), asm.LoadImm(asm.R2, int64(a.target.namespace.Ino), asm.DWord))
	a.address(asm.R3, thread)
	a.emit(asm.Mov.Imm(asm.R4, 8), asm.FnGetNsCurrentPidTgid.Call(), asm.JNE.Imm(asm.R0, 0, exit),
		asm.LoadMem(asm.R1, asm.RFP, process, asm.Word), asm.JNE.Imm(asm.R1, int32(a.target.innerPID), exit))
}

// record adds an event to the histogram and to the lists of subjects and threads. It
// reads keyEntry, keyCaller, keySite, duration, weight, retries, subject and thread.
func (a *assembler) record() {
	for local := int16(zeroTotals); local < 0; local += 8 {
		if local < keyEntry || local > keySite {
			a.set(local, 0)
		}
	}
	// As histogram.Bucket: R2 becomes the shift that leaves five bits in R1.
	a.emit(load(asm.R1, duration), asm.Mov.Imm(asm.R2, 0))
	for _, step := range []int32{32, 16, 8, 4, 2, 1} {
		smaller := a.newLabel()
		a.emit(asm.Mov.Reg(asm.R3, asm.R1), asm.RSh.Imm(asm.R3, step), asm.JLT.Imm(asm.R3, 16, smaller),
			asm.Mov.Reg(asm.R1, asm.R3), asm.Add.Imm(asm.R2, step))
		a.label(smaller)
	}
	a.emit(asm.LSh.Imm(asm.R2, 4), asm.Add.Reg(asm.R1, asm.R2), store(keyID, asm.R1))
	a.add(a.buckets, byBucket)
	a.emit(load(asm.R1, subject), store(keyID, asm.R1))
	a.add(a.lists, bySubject)
	a.emit(asm.LoadMem(asm.R1, asm.RFP, thread, asm.Word), store(keyID, asm.R1))
	a.add(a.lists, byThread)
}

// add adds the event to the Totals of the current key.
func (a *assembler) add(m *ebpf.Map, list int64) {
	found, done := a.newLabel(), a.newLabel()
	a.emit(asm.StoreImm(asm.RFP, keyList, list, asm.Word))
	for try := range 2 {
		if try > 0 {
			a.update(m, keyEntry, zeroTotals, ebpf.UpdateNoExist)
		}
		a.onMap(asm.FnMapLookupElem, m, keyEntry)
		a.emit(asm.JNE.Imm(asm.R0, 0, found))
	}
	a.increment(lostAt)
	a.emit(asm.Ja.Label(done))
	a.label(found)
	a.emit(load(asm.R1, weight), addTo(asm.R0, 0, asm.R1),
		load(asm.R2, duration), asm.Mul.Reg(asm.R2, asm.R1), addTo(asm.R0, 8, asm.R2),
		load(asm.R2, retries), asm.Mul.Reg(asm.R2, asm.R1), addTo(asm.R0, 16, asm.R2),
		// A race may lose a maximum, but only to an event of the same line.
		load(asm.R2, duration), asm.LoadMem(asm.R1, asm.R0, 24, asm.DWord), asm.JGE.Reg(asm.R1, asm.R2, done),
		asm.StoreMem(asm.R0, 24, asm.R2, asm.DWord))
	a.label(done)
}

// assemble loads the program that body writes.
func (t *Tracer) assemble(name string, kind ebpf.ProgramType, body func(*assembler)) *ebpf.Program {
	return t.assembleAs(ebpf.ProgramSpec{Name: name, Type: kind}, body)
}

func (t *Tracer) assembleAs(spec ebpf.ProgramSpec, body func(*assembler)) *ebpf.Program {
	if t.err != nil {
		return nil
	}
	a := &assembler{Tracer: t}
	a.emit(asm.Mov.Reg(asm.R6, asm.R1))
	body(a)
	a.emit(asm.Mov.Imm(asm.R0, 0).WithSymbol(exit), asm.Return())
	// The kernel lets only programs under a licence that is compatible with its own read memory.
	spec.Instructions, spec.License = a.code, "Dual MIT/GPL"
	program, err := ebpf.NewProgram(&spec)
	t.own(program, err, "load an eBPF program")
	return program
}
