//go:build linux && amd64

package trace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

// Options says what to trace.
type Options struct {
	PID int
	// Files are the executable and the libraries that the process is about to load. If nil, those that it has are used.
	Files   []string
	Runtime string // "" detects it
	Exact   bool   // counts every one of ferry's events, at any cost
}

// A Tracer is attached to one process. Nothing is pinned, so the kernel detaches it however this process ends.
type Tracer struct {
	target                  *target
	globals, buckets, lists *ebpf.Map
	names                   namer
	began                   time.Time
	header                  Report

	owned    []io.Closer
	err      error // of attaching; the steps after a failure do nothing
	stop     chan struct{}
	watchers sync.WaitGroup
	watched  atomic.Int64 // nanoseconds in windows
}

// A namer puts a runtime's keys into words.
type namer interface {
	site(number uint32, from origin) SiteName
	subject(id uint64) (list, name string)
}

// ErrRefused is wrapped by the error of a kernel that cannot or will not trace.
var ErrRefused = errors.New("the kernel does not let this process trace")

const maxLines = 1 << 16

// Attach starts to trace.
func Attach(options Options) (*Tracer, error) {
	target, err := findTarget(options)
	if err != nil {
		return nil, err
	}
	hit, timing := calibrate() // first, as the target may be this process
	t, err := attach(target, options.Exact)
	if err == nil {
		t.header.HitCost, t.header.TimingCost = hit, timing
	}
	return t, err
}

func attach(target *target, exact bool) (*Tracer, error) {
	_ = rlimit.RemoveMemlock() // only old kernels need it, and they then refuse the first map
	t := &Tracer{target: target, stop: make(chan struct{}), header: Report{Header: Header, Runtime: target.runtime, PID: target.pid, SampleRate: 1}}
	t.globals = t.newMap(ebpf.Array, uint32(0), globals{}, 1)
	t.buckets, t.lists = t.newMap(ebpf.Hash, key{}, Totals{}, 2*maxLines), t.newMap(ebpf.Hash, key{}, Totals{}, maxLines)
	if t.err == nil && target.runtime == Ferry {
		t.attachToFerry(exact)
	} else if t.err == nil {
		t.attachToLLVM()
	}
	if t.began = time.Now(); t.err != nil {
		return nil, errors.Join(t.err, t.Close())
	}
	return t, nil
}

func (t *Tracer) newMap(kind ebpf.MapType, key, value any, entries uint32) *ebpf.Map {
	if t.err != nil {
		return nil
	}
	m, err := ebpf.NewMap(&ebpf.MapSpec{Type: kind, KeySize: uint32(binary.Size(key)), ValueSize: uint32(binary.Size(value)), MaxEntries: entries})
	t.own(m, err, "create an eBPF map")
	return m
}

func (t *Tracer) own(resource io.Closer, err error, action string) {
	_, byVerifier := errors.AsType[*ebpf.VerifierError](err)
	switch {
	case err == nil:
		t.owned = append(t.owned, resource)
	case errors.Is(err, os.ErrPermission) && !byVerifier:
		t.err = fmt.Errorf("%w: it may not %s. Use sudo, or give it CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN and CAP_SYS_PTRACE; "+
			"a container needs those from its host", ErrRefused, action)
	case errors.Is(err, ebpf.ErrNotSupported) || errors.Is(err, unix.ENOSYS) || unix.Access("/sys/bus/event_source/devices/uprobe", unix.F_OK) != nil:
		t.err = fmt.Errorf("%w: cannot %s: %w. It takes Linux 5.7 or later, with CONFIG_BPF_SYSCALL, CONFIG_BPF_EVENTS, "+
			"CONFIG_UPROBE_EVENTS and CONFIG_FTRACE_SYSCALLS", ErrRefused, action, err)
	default:
		t.err = fmt.Errorf("%s: %w", action, err)
	}
}

// uprobe attaches a program at an offset in a file. The kernel counts the attachment at another, if that is not 0.
func (t *Tracer) uprobe(path string, program *ebpf.Program, offset, counter uint64) (link.Link, error) {
	file, err := link.OpenExecutable(path)
	if err != nil {
		return nil, err
	}
	return file.Uprobe("ferry", program, &link.UprobeOptions{Address: offset, RefCtrOffset: counter, PID: t.target.pid})
}

func (t *Tracer) ownUprobe(path string, program *ebpf.Program, offset, counter uint64) {
	if t.err == nil {
		probe, err := t.uprobe(path, program, offset, counter)
		t.own(probe, err, "attach a uprobe")
	}
}

// Close detaches the tracer.
func (t *Tracer) Close() (err error) {
	close(t.stop)
	t.watchers.Wait()
	for _, resource := range slices.Backward(t.owned) {
		err = errors.Join(err, resource.Close())
	}
	return err
}

// Report returns what has been gathered so far.
func (t *Tracer) Report() (*Report, error) {
	r := t.header
	var g globals
	err := t.globals.Lookup(uint32(0), &g)
	r.Elapsed, r.Windows, r.Lost, r.Hits = uint64(time.Since(t.began)), uint64(t.watched.Load()), g.Lost, g.Hits
	for _, m := range []*ebpf.Map{t.buckets, t.lists} {
		var k key
		var totals Totals
		lines := m.Iterate()
		for lines.Next(&k, &totals) {
			t.enter(r.site(t.names.site(k.Site, k.Origin)), &k, totals)
		}
		err = errors.Join(err, lines.Err())
	}
	r.sort()
	return &r, err
}

func (t *Tracer) enter(s *Site, k *key, totals Totals) {
	var list, name string
	switch k.List {
	case byBucket:
		s.add(totals)
		s.Histogram[int(k.ID)] += totals.Count
	case bySubject:
		list, name = t.names.subject(k.ID)
	case byThread:
		list, name = "threads", fmt.Sprint(k.ID)
	case byName:
		list, name = "variables", string(bytes.TrimRight(k.Name[:], "\x00"))
	}
	if name != "" {
		s.Hottest[list] = append(s.Hottest[list], Hot{name, totals})
	}
}
