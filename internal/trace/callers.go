//go:build linux && amd64

package trace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"github.com/ferry/ferry/internal/symbols"
)

// callers names the return addresses of another process. It looks while that lives, as its map of memory ends with it.
type callers struct {
	folder, root string // the process's, in /proc; and the way to its files

	mu       sync.Mutex
	mappings []symbols.Mapping
	files    map[string]*symbols.File
	names    map[uint64]caller
}

// A caller is a directive or the call of a routine.
type caller struct{ place, function string }

const betweenLooks = 20 * time.Millisecond

func newCallers(pid int) *callers {
	c := &callers{folder: fmt.Sprint("/proc/", pid), files: map[string]*symbols.File{}, names: map[uint64]caller{}}
	theirs, _ := os.Stat(c.folder + "/root")
	if ours, _ := os.Stat("/"); !os.SameFile(ours, theirs) {
		c.root = c.folder + "/root"
	}
	return c
}

// watch names the callers of the reached sites as they come.
func (c *callers) watch(reached *ebpf.Map, stop <-chan struct{}) {
	for ticks := time.Tick(betweenLooks); ; {
		c.mu.Lock()
		if !slices.ContainsFunc(c.mappings, func(m symbols.Mapping) bool { return isLibrary(m.Path) }) {
			c.readMappings()
		}
		c.mu.Unlock()
		var site reachedSite
		for sites := reached.Iterate(); sites.Next(&site, new(bool)); {
			c.of(site.Origin.Caller)
		}
		select {
		case <-stop:
			return
		case <-ticks:
		}
	}
}

func (c *callers) readMappings() {
	if now := symbols.Mappings(c.folder + "/maps"); now != nil {
		c.mappings = now
	}
}

func (c *callers) of(returnAddress uint64) caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isKnown := c.names[returnAddress]; !isKnown {
		c.readMappings()
		c.names[returnAddress] = c.find(returnAddress - 1) // a return address may be on the next line
	}
	return c.names[returnAddress]
}

func (c *callers) find(address uint64) caller {
	path, offset, found := symbols.FileAt(c.mappings, address)
	if !found {
		return caller{place: fmt.Sprintf("%#x", address)}
	}
	if c.files[path] == nil {
		c.files[path] = readSymbols(c.root + path)
	}
	frame := c.files[path].Frames(c.files[path].Address(offset))[0]
	if frame.Line == 0 {
		return caller{fmt.Sprintf("%s+%#x", path, offset), frame.Function}
	}
	return caller{fmt.Sprint(frame.File, ":", frame.Line), frame.Function}
}

func readSymbols(path string) *symbols.File {
	if file, err := os.Open(path); err == nil {
		defer func() { _ = file.Close() }()
		if read, err := symbols.Read(file); err == nil {
			return read
		}
	}
	return new(symbols.File)
}

func (c caller) String() string {
	if c.function == "" {
		return filepath.Base(c.place)
	}
	return fmt.Sprintf("%s (%s)", filepath.Base(c.place), c.function)
}
