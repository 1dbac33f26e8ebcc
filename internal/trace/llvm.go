//go:build linux && amd64

package trace

import (
	"fmt"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// An interval is a wait or a hold that has begun. It is built in scratch.
type interval struct{ Began, Site, Detail uint64 } // Detail is a wait's mutex, or a hold's window

const intervalBegan, intervalSite, intervalDetail = 0, 8, 16

// Probes on every lock slow the program tenfold, so they are attached for this share of the time.
const window, betweenWindows = 5 * time.Millisecond, 200 * time.Millisecond

// stackWords reaches past the frames of the C library's lock functions.
const stackWords = 12

type llvmMaps struct{ calls, waits, holds, entrances, reached *ebpf.Map }

func (t *Tracer) attachToLLVM() {
	l, err := readLibrary(t.target.library)
	if err != nil {
		t.err = fmt.Errorf("read %s: %w", t.target.library, err)
		return
	}
	names := llvmNames{l, newCallers(t.target.pid)}
	t.names = names
	m := llvmMaps{
		calls: t.newMap(ebpf.Hash, uint64(0), true, uint32(len(l.lockCalls))),
		waits: t.newMap(ebpf.Hash, uint64(0), interval{}, maxLines),
		holds: t.newMap(ebpf.LRUHash, [2]uint64{}, interval{}, maxLines),

		entrances: t.newMap(ebpf.LRUHash, uint64(0), entrance{}, maxLines),
		reached:   t.newMap(ebpf.Hash, reachedSite{}, true, maxReachedSites),
	}
	for i := 0; i < len(l.lockCalls) && t.err == nil; i++ {
		t.err = m.calls.Put(uint64(l.lockCalls[i]), true)
	}
	if t.target.libraryBase == 0 {
		t.ownUprobe(t.target.library, t.assemble("ferry_base", ebpf.Kprobe, func(a *assembler) {
			a.onlyOurProcess()
			a.emit(asm.LoadMem(asm.R2, asm.R6, regIP, asm.DWord), asm.Sub.Imm(asm.R2, int32(l.register)),
				asm.LoadMapValue(asm.R1, a.globals.FD(), 0), asm.StoreMem(asm.R1, baseAt, asm.R2, asm.DWord))
		}), l.fileOffset(l.register), 0)
	} else if t.err == nil {
		t.err = t.globals.Put(uint32(0), globals{Base: t.target.libraryBase})
	}
	t.followEntries(l, &m)
	for name, body := range map[string]func(*assembler){"sys_enter": m.beginWait, "sys_exit": m.endWait} {
		if program := t.assemble("ferry_futex", ebpf.RawTracepoint, body); t.err == nil {
			attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: name, Program: program})
			t.own(attached, err, "attach to the system calls")
		}
	}
	windows := t.newMap(ebpf.Array, uint32(0), uint64(0), 1)
	lock := t.assemble("ferry_lock", ebpf.Kprobe, func(a *assembler) { m.beginHold(a, windows) })
	unlock := t.assemble("ferry_unlock", ebpf.Kprobe, func(a *assembler) { m.endHold(a, windows) })
	if t.err == nil {
		t.watchers.Go(func() { t.watchHolds(l, windows, lock, unlock) })
		t.watchers.Go(func() { names.callers.watch(m.reached, t.stop) })
	}
}

func (t *Tracer) watchHolds(l *library, windows *ebpf.Map, lock, unlock *ebpf.Program) {
	for number, pause := uint64(1), window; ; number, pause = number+1, betweenWindows {
		select {
		case <-t.stop:
			return
		case <-time.After(pause):
		}
		var probes []link.Link
		for program, stubs := range map[*ebpf.Program][]uint64{lock: l.locks, unlock: l.unlocks} {
			for _, stub := range stubs {
				if probe, err := t.uprobe(t.target.library, program, l.fileOffset(stub), 0); err == nil { // or the process has ended
					probes = append(probes, probe)
				}
			}
		}
		// A hold counts only if it lies within one window, when all the probes are there.
		if began := time.Now(); len(probes) == len(l.locks)+len(l.unlocks) && windows.Put(uint32(0), number) == nil {
			time.Sleep(window)
			_ = windows.Put(uint32(0), uint64(0))
			t.watched.Add(int64(time.Since(began)))
		}
		var closing sync.WaitGroup // each waits for the kernel, and the program is slow until the last
		for _, probe := range probes {
			closing.Go(func() { _ = probe.Close() })
		}
		closing.Wait()
	}
}

// beginWait notes a futex wait that has one of the library's calls of a lock near the top of its stack.
func (m *llvmMaps) beginWait(a *assembler) {
	const wait, waitBitset, commandMask = 0, 9, 0x7f
	waits, found := a.newLabel(), a.newLabel()
	a.emit(asm.LoadMem(asm.R1, asm.R6, 8, asm.DWord), asm.JNE.Imm(asm.R1, unix.SYS_FUTEX, exit))
	a.onlyOurProcess()
	a.emit(asm.LoadMem(asm.R3, asm.R6, 0, asm.DWord))
	a.read(asm.FnProbeReadKernel, scratch, regSP+8)
	a.emit(load(asm.R1, scratch+regSI), asm.And.Imm(asm.R1, commandMask), asm.JEq.Imm(asm.R1, wait, waits), asm.JNE.Imm(asm.R1, waitBitset, exit))
	a.label(waits)
	a.emit(load(asm.R8, scratch+regDI), load(asm.R3, scratch+regSP))
	a.read(asm.FnProbeReadUser, scratch, 8*stackWords)
	a.global(asm.R9, baseAt)
	for word := range int16(stackWords) {
		a.emit(load(asm.R7, scratch+8*word), asm.Sub.Reg(asm.R7, asm.R9), store(subject, asm.R7))
		a.onMap(asm.FnMapLookupElem, m.calls, subject)
		a.emit(asm.JNE.Imm(asm.R0, 0, found))
	}
	a.emit(asm.Ja.Label(exit))
	a.label(found)
	a.beginInterval(m.waits)
}

// beginInterval stores an interval for the call in R7, with the detail in R8.
func (a *assembler) beginInterval(m *ebpf.Map) {
	a.emit(asm.LSh.Imm(asm.R7, 1), store(scratch+intervalSite, asm.R7), store(scratch+intervalDetail, asm.R8),
		asm.FnKtimeGetNs.Call(), store(scratch+intervalBegan, asm.R0))
	a.update(m, thread, scratch, ebpf.UpdateAny)
}

// endInterval takes the thread's interval from m, or exits. It leaves the time in R9 and the detail in R8.
func (a *assembler) endInterval(m *ebpf.Map, kind int32) {
	a.emit(asm.FnKtimeGetNs.Call(), asm.Mov.Reg(asm.R9, asm.R0))
	a.onMap(asm.FnMapLookupElem, m, thread)
	a.emit(asm.JEq.Imm(asm.R0, 0, exit), asm.LoadMem(asm.R8, asm.R0, intervalDetail, asm.DWord),
		asm.LoadMem(asm.R1, asm.R0, intervalSite, asm.DWord), asm.Add.Imm(asm.R1, kind), store(keySite, asm.R1),
		asm.LoadMem(asm.R1, asm.R0, intervalBegan, asm.DWord), asm.Mov.Reg(asm.R2, asm.R9), asm.Sub.Reg(asm.R2, asm.R1), store(duration, asm.R2))
	a.onMap(asm.FnMapDeleteElem, m, thread)
	a.set(weight, 1)
	a.set(retries, 0)
}

func (m *llvmMaps) endWait(a *assembler) {
	unseen := a.newLabel()
	a.onlyOurProcess()
	a.endInterval(m.waits, 0)
	a.emit(store(subject, asm.R8))
	// The hold of this mutex starts only now.
	a.onMap(asm.FnMapLookupElem, m.holds, thread)
	a.emit(asm.JEq.Imm(asm.R0, 0, unseen), asm.StoreMem(asm.R0, intervalBegan, asm.R9, asm.DWord))
	a.label(unseen)
	m.findOrigin(a)
	a.record()
}

// inWindow leaves the window's number in a register, or exits. It sets subject to the mutex.
func (a *assembler) inWindow(windows *ebpf.Map, number asm.Register) {
	a.onlyOurProcess()
	a.increment(hitsAt)
	a.emit(asm.LoadMapValue(number, windows.FD(), 0), asm.LoadMem(number, number, 0, asm.DWord), asm.JEq.Imm(number, 0, exit))
	a.keep(subject, regDI)
}

func (m *llvmMaps) beginHold(a *assembler, windows *ebpf.Map) {
	a.inWindow(windows, asm.R8)
	a.emit(asm.LoadMem(asm.R3, asm.R6, regSP, asm.DWord))
	a.read(asm.FnProbeReadUser, scratch, 8)
	a.global(asm.R1, baseAt)
	a.emit(load(asm.R7, scratch), asm.Sub.Reg(asm.R7, asm.R1), asm.JGT.Imm(asm.R7, 1<<30, exit))
	a.beginInterval(m.holds)
}

func (m *llvmMaps) endHold(a *assembler, windows *ebpf.Map) {
	a.inWindow(windows, asm.R7)
	a.endInterval(m.holds, 1)
	a.emit(asm.JNE.Reg(asm.R7, asm.R8, exit))
	m.findOrigin(a)
	a.record()
}
