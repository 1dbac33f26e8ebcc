package event

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/symbols"
	"github.com/ferry/ferry/mapping"
)

// Loaded is what the dynamic loader knows of an executable, a library or a host device's image.
type Loaded struct {
	Extent mapping.Range // empty if the address is in none
	Name   string
}

// A role says whose code a binary is.
type role uint8

const (
	programs role = iota
	ferrys
	openMPs
	libcs
)

var (
	openMPName = regexp.MustCompile(`^lib(omp|iomp5|gomp)[-.]`)
	libcName   = regexp.MustCompile(`^(libc|libpthread|ld)[-.]`)
)

// A source is the part of a file that is an ELF file. An image is a part of its program's.
type source struct {
	path         string
	offset, size int64
	modified     int64 // tells it from what is later built in its place
}

// A binary is a source at the place where it is, or once was, in memory.
type binary struct {
	source
	begin uintptr
	role  role
	calls map[uintptr][]call // by return address
}

// The process has one of each of these, as it has one address space.
var (
	loadedAt func(address uintptr) Loaded // nil in a Go program
	closings atomic.Uint64

	finding  sync.Mutex // guards the next three
	current  = map[Loaded]*binary{}
	binaries = map[placedSource]*binary{}
	images   = map[uintptr]mapping.Range{} // the bytes of the image that was last loaded at each address

	reading sync.Mutex // guards files, and each binary's calls
	files   = map[source]*symbols.File{}
)

type placedSource struct {
	source
	begin uintptr
}

// UseLoader says, before any event, that this is a compiled program, and how to ask its dynamic loader.
func UseLoader(ask func(address uintptr) Loaded) { loadedAt = ask }

// NoteImage tells that a host device has loaded an image. The file from which it did may be gone at once.
func NoteImage(base uintptr, contents []byte) {
	finding.Lock()
	defer finding.Unlock()
	begin := mapping.HostAddr(unsafe.Pointer(unsafe.SliceData(contents)))
	images[base] = mapping.Range{Begin: begin, End: begin + mapping.HostAddr(len(contents))}
}

// NoteClosing tells that a library is being closed, so that other code may come to its addresses.
func NoteClosing() {
	finding.Lock()
	defer finding.Unlock()
	clear(current)
	variables.Clear()
	closings.Add(1)
}

func binaryAt(returnAddress uintptr) *binary {
	var loaded Loaded
	if loadedAt != nil {
		if loaded = loadedAt(returnAddress - 1); loaded.Extent.Size() == 0 {
			loaded = Loaded{}
		}
	}
	finding.Lock()
	defer finding.Unlock()
	if current[loaded] == nil {
		place := placedSource{sourceOf(loaded), uintptr(loaded.Extent.Begin)}
		if binaries[place] == nil {
			binaries[place] = &binary{place.source, place.begin, roleOf(loaded), map[uintptr][]call{}}
		}
		current[loaded] = binaries[place]
	}
	return current[loaded]
}

func roleOf(loaded Loaded) role {
	switch name, own := filepath.Base(loaded.Name), mapping.HostAddr(reflect.ValueOf(UseLoader).Pointer()); {
	case loaded.Extent.Begin <= own && own < loaded.Extent.End:
		return ferrys
	case openMPName.MatchString(name):
		return openMPs
	case libcName.MatchString(name):
		return libcs
	}
	return programs
}

// sourceOf asks the kernel, as the loader's name may be relative to a folder that the program has left.
func sourceOf(loaded Loaded) source {
	begin := loaded.Extent.Begin
	image, isImage := images[uintptr(begin)]
	if isImage = isImage && strings.HasPrefix(loaded.Name, "/proc/"); isImage {
		begin = image.Begin
	}
	// The process's own map is empty once its main thread has ended.
	path, offset, _ := symbols.FileAt(symbols.Mappings("/proc/thread-self/maps"), uint64(begin))
	s := source{path: cmp.Or(path, "unknown")}
	if file, err := os.Stat(s.path); err == nil {
		s.size, s.modified = file.Size(), file.ModTime().UnixNano()
	}
	if isImage {
		s.offset, s.size = int64(offset), int64(image.Size())
	}
	return s
}

// read returns the zero File for a source that is gone or has changed.
func (s source) read() *symbols.File {
	file, err := os.Open(s.path)
	if err != nil {
		return new(symbols.File)
	}
	defer func() { _ = file.Close() }()
	if now, err := file.Stat(); err == nil && now.ModTime().UnixNano() == s.modified {
		if read, err := symbols.Read(io.NewSectionReader(file, s.offset, s.size)); err == nil {
			return read
		}
	}
	return new(symbols.File)
}

// fileAt returns the binary's file, and what that calls an address in memory. The caller holds reading.
func (b *binary) fileAt(address uintptr) (*symbols.File, uint64) {
	if files[b.source] == nil {
		files[b.source] = b.read()
	}
	return files[b.source], files[b.source].Start() + uint64(address-b.begin)
}

// callsAt returns at least one call, the innermost first.
func (b *binary) callsAt(returnAddress uintptr) []call {
	reading.Lock()
	defer reading.Unlock()
	if calls := b.calls[returnAddress]; calls != nil {
		return calls
	}
	file, address := b.fileAt(returnAddress - 1) // a return address may be on the next line
	for _, frame := range file.Frames(address) {
		line := Line{File: frame.File, Line: frame.Line, Function: abi.Printable(frame.Function)}
		if frame.Line == 0 {
			line.File, line.Offset = b.path, address-file.Start()
		}
		b.calls[returnAddress] = append(b.calls[returnAddress], call{line, frame.IsPart, b.role})
	}
	return b.calls[returnAddress]
}
