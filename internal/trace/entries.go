//go:build linux && amd64

package trace

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
)

// LLVM's library has no frame pointers, so a lock does not show how it was reached. A probe on each entry
// point notes the thread's call instead. None is needed on the return: the caller's next call overwrites its return address.

// An origin is the call that has brought a thread into the library. It is zero if that is not known.
type origin struct{ Entry, Caller uint64 }

// An entrance is a thread's last origin. It is built in scratch.
type entrance struct {
	Origin   origin
	CallerAt uint64
}

const entranceEntry, entranceCaller, entranceCallerAt = 0, 8, 16

// A reachedSite is the start of a key.
type reachedSite struct {
	Origin origin
	Site   uint64
}

// maxReachedSites keeps the histograms within their map. Further events count under their site alone.
const maxReachedSites = 512

// followEntries attaches the probes. The kernel takes a tenth of a second to remove each link, so they share one if they can.
func (t *Tracer) followEntries(l *library, m *llvmMaps) {
	const sharesWithAllThreads = 6<<16 | 10<<8 // before Linux 6.10, such a link may see only the main thread
	var offsets []uint64
	for address := range l.entries {
		offsets = append(offsets, l.fileOffset(address))
	}
	body := func(a *assembler) { m.noteEntrance(a, l) }
	if version, _ := features.LinuxVersionCode(); version < sharesWithAllThreads || features.HaveBPFLinkUprobeMulti() != nil {
		program := t.assemble("ferry_entry", ebpf.Kprobe, body)
		for _, offset := range offsets {
			t.ownUprobe(t.target.library, program, offset, 0)
		}
	} else if program := t.assembleAs(ebpf.ProgramSpec{Name: "ferry_entry", Type: ebpf.Kprobe, AttachType: ebpf.AttachTraceUprobeMulti}, body); t.err == nil {
		var probes link.Link
		file, err := link.OpenExecutable(t.target.library)
		if err == nil {
			probes, err = file.UprobeMulti(nil, program, &link.UprobeMultiOptions{Addresses: offsets, PID: uint32(t.target.pid)})
		}
		t.own(probes, err, "attach uprobes")
	}
}

func (m *llvmMaps) noteEntrance(a *assembler, l *library) {
	a.onlyOurProcess()
	a.increment(hitsAt)
	a.keep(scratch+entranceEntry, regIP)
	a.keep(scratch+entranceCallerAt, regSP)
	a.emit(load(asm.R3, scratch+entranceCallerAt))
	a.read(asm.FnProbeReadUser, scratch+entranceCaller, 8)
	a.global(asm.R2, baseAt)
	a.emit(load(asm.R1, scratch+entranceCaller), asm.Sub.Reg(asm.R1, asm.R2), asm.JLT.Imm(asm.R1, int32(l.size()), exit), // one entry point has called another
		load(asm.R1, scratch+entranceEntry), asm.Sub.Reg(asm.R1, asm.R2), store(scratch+entranceEntry, asm.R1))
	a.update(m.entrances, thread, scratch, ebpf.UpdateAny)
}

// findOrigin completes a key that has its site. It keeps R7, R8 and R9.
func (m *llvmMaps) findOrigin(a *assembler) {
	unknown, done := a.newLabel(), a.newLabel()
	a.onMap(asm.FnMapLookupElem, m.entrances, thread)
	a.emit(asm.JEq.Imm(asm.R0, 0, unknown),
		asm.LoadMem(asm.R1, asm.R0, entranceEntry, asm.DWord), store(keyEntry, asm.R1),
		asm.LoadMem(asm.R1, asm.R0, entranceCaller, asm.DWord), store(keyCaller, asm.R1),
		asm.LoadMem(asm.R3, asm.R0, entranceCallerAt, asm.DWord))
	a.read(asm.FnProbeReadUser, scratch, 8)
	a.emit(load(asm.R1, scratch), load(asm.R2, keyCaller), asm.JNE.Reg(asm.R1, asm.R2, unknown))
	a.onMap(asm.FnMapLookupElem, m.reached, keyEntry)
	a.emit(asm.JNE.Imm(asm.R0, 0, done))
	a.update(m.reached, keyEntry, scratch, ebpf.UpdateAny)
	a.emit(asm.JEq.Imm(asm.R0, 0, done))
	a.label(unknown)
	a.set(keyEntry, 0)
	a.set(keyCaller, 0)
	a.label(done)
}
