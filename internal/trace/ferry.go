//go:build linux && amd64

package trace

import (
	"bytes"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/ferry/ferry/internal/tools/report/units"
	"github.com/ferry/ferry/internal/trace/probe"
)

// points holds the offsets of what package probe has put in a file.
type points struct {
	path           string
	code, switches uint64
}

func findPoints(path string) (points, bool) {
	contents, _ := os.ReadFile(path)
	// In capitals, the marks would be found in this file's own strings too.
	code := bytes.Index(contents, bytes.ToUpper([]byte("ferry-probe-at-1")))
	switches := bytes.Index(contents, bytes.ToUpper([]byte("ferry-switches-1")))
	return points{path, uint64(code) - 3, uint64(switches) + 16}, code >= 0 && switches >= 0
}

func (t *Tracer) attachToFerry(exact bool) {
	program := t.assemble("ferry_event", ebpf.Kprobe, func(a *assembler) {
		a.onlyOurProcess()
		a.increment(hitsAt)
		for _, pair := range [][2]int16{{keySite, regDI}, {duration, regSI}, {subject, regDX}, {retries, regCX}, {weight, regR8}} {
			a.keep(pair[0], pair[1])
		}
		a.set(keyEntry, 0)
		a.set(keyCaller, 0)
		a.record()

		short := a.newLabel()
		a.set(keyID, 0)
		a.address(asm.R1, keyName)
		a.emit(asm.LoadMem(asm.R2, asm.R6, regR10, asm.DWord), asm.JEq.Imm(asm.R2, 0, exit),
			asm.JLE.Imm(asm.R2, -keyName, short), asm.Mov.Imm(asm.R2, -keyName))
		a.label(short)
		a.emit(asm.LoadMem(asm.R3, asm.R6, regR9, asm.DWord), asm.FnProbeReadUser.Call())
		a.add(a.lists, byName)
	})
	if t.names = (ferryNames{}); !exact {
		t.header.SampleRate = probe.SampleRate
	}
	for _, p := range t.target.points {
		if exact {
			t.ownUprobe(p.path, program, p.code+2, p.switches+4)
		}
		t.ownUprobe(p.path, program, p.code, p.switches)
	}
}

type ferryNames struct{}

var siteNames = []string{
	probe.Insert: "shard insert", probe.Remove: "shard remove", probe.EntryWait: "entry wait", probe.EntryService: "entry service",
	probe.StreamQueue: "stream queue", probe.FutureWait: "future wait", probe.DeviceWait: "device wait",
	probe.LockWait: "lock wait", probe.LockHold: "lock hold", probe.RegistryWrite: "registry write",
}

func (ferryNames) site(number uint32, _ origin) SiteName {
	if int(number) < len(siteNames) {
		return SiteName{Name: siteNames[number]}
	}
	return SiteName{Name: fmt.Sprint("site ", number)}
}

func (ferryNames) subject(id uint64) (list, name string) {
	if id == 0 {
		return "", ""
	}
	return "shards", fmt.Sprintf("%#x (%s)", id&^63, units.Bytes(1<<(id&63)))
}

// calibrate traces this process, to learn what a hit and the timing of an event cost on this machine.
var calibrate = sync.OnceValues(func() (hit, timing uint64) {
	self, err := findTarget(Options{PID: os.Getpid(), Files: []string{"/proc/self/exe"}})
	if err != nil {
		return 0, 0
	}
	t, err := attach(self, true)
	if err != nil {
		return 0, 0
	}
	defer func() { _ = t.Close() }()
	quickest := func(work func()) uint64 {
		least := time.Hour
		for range 20 {
			began := time.Now()
			for range 50 {
				work()
			}
			least = min(least, time.Since(began)/50)
		}
		return uint64(least)
	}
	return quickest(func() { probe.Begin().End(probe.Insert, "") }), 2 * quickest(func() { probe.Begin() })
})
