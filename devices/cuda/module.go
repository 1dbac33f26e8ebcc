//go:build linux && cgo

package cuda

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda/internal/nvptx"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A module is an image on a device.
type module struct {
	*device
	handle   uintptr
	image    *nvptx.Image
	settings nvptx.Settings
	tables   []block
	allowed  probe.Registry[uintptr, uint32] // dynamic shared bytes, by kernel
	allowing probe.Mutex
}

// Load takes PTX, a cubin, a fat binary, or an OpenMP program's cubin in clang's wrapper.
func (d *device) Load(contents []byte) (devices.Image, error) {
	if abi.IsWrapped(contents) {
		return d.loadRegions(contents)
	}
	return d.load(contents, &nvptx.Settings{Count: 1})
}

// load is Load with what a compiled program has to tell the image.
func (d *device) load(contents []byte, settings *nvptx.Settings) (_ devices.Image, err error) {
	m := &module{device: d, image: new(nvptx.Image), settings: *settings, allowed: probe.NewRegistry[uintptr, uint32]("shared memory limits")}
	if bytes.HasPrefix(contents, []byte(elf.ELFMAG)) {
		if m.image, err = nvptx.Read(contents); err != nil {
			return nil, err
		}
	}
	d.limitsSet.Do(func() {
		err = errors.Join(d.setLimit(limitStack, settings.StackBytes), d.setLimit(limitHeap, settings.HeapBytes))
	})
	if err != nil {
		return nil, fmt.Errorf("set the sizes of the stack and the heap: %w", err)
	}
	if err = m.loadCode(contents); err != nil {
		return nil, err
	}
	if err = m.withStream(m.start); err != nil {
		return nil, errors.Join(err, m.release())
	}
	return m, nil
}

func (d *device) setLimit(limit uintptr, size uint64) error {
	if size == 0 {
		return nil
	}
	return d.call(cuCtxSetLimit, limit, uintptr(size))
}

func (m *module) loadCode(contents []byte) (err error) {
	var pin pinner
	defer pin.Unpin()
	log := make([]byte, 4096)
	options, values := &[2]uint32{optionErrorLog, optionErrorLogSize}, &[2]uintptr{pin.bytes(log), uintptr(len(log) - 1)}
	terminated := append(slices.Clip(contents), 0) // PTX needs that, and a cubin the alignment
	m.handle, err = get[uintptr](m.context, cuModuleLoadDataEx, pin.bytes(terminated),
		uintptr(len(options)), pin.address(unsafe.Pointer(options)), pin.address(unsafe.Pointer(values)))
	if text, _, _ := bytes.Cut(log, []byte{0}); err != nil && len(text) > 0 {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(text))
	}
	return err
}

func (m *module) Variable(name string) (address devices.Addr, err error) {
	var pin pinner
	defer pin.Unpin()
	return get[devices.Addr](m.context, cuModuleGetGlobal, 0, m.handle, pin.bytes([]byte(name+"\x00")))
}

func (m *module) Unload() (err error) {
	if len(m.image.Destructors) > 0 {
		err = m.withStream(func(s *stream) error { return m.runList(s, "fini", m.image.Destructors) })
	}
	return unlessSticky(errors.Join(err, m.release()))
}

func (m *module) release() error {
	for _, table := range m.tables {
		m.pool.Free(table.address, table.size)
	}
	return m.call(cuModuleUnload, m.handle)
}

func (m *module) withStream(work func(*stream) error) error {
	s, err := m.newStream()
	if err != nil {
		return err
	}
	return errors.Join(cmp.Or(work(s), s.finish()), s.Close())
}

// deviceEnvironment is __omp_rtl_device_environment.
type deviceEnvironment struct {
	Debug, Count, Number, SharedBytes     uint32
	ClockRate, Indirect, Functions, Warps uint64
}

func (m *module) start(s *stream) error {
	environment := deviceEnvironment{
		Debug: m.settings.Debug, Count: uint32(m.settings.Count), Number: uint32(m.settings.Number), SharedBytes: m.settings.SharedBytes,
		ClockRate: 1e9, Warps: uint64(m.residentWarps),
	}
	pairs, err := m.indirectPairs(s)
	if err != nil {
		return err
	}
	environment.Functions = uint64(len(pairs) / 2)
	if environment.Indirect, err = m.newTable(s, pairs); err != nil {
		return err
	}
	// An image whose kernels use nothing of OpenMP's has no environment.
	if err = m.write(s, "__omp_rtl_device_environment", environment); err != nil && !errors.Is(err, &driverError{code: errNotFound}) {
		return err
	}
	return m.runList(s, "init", m.image.Constructors)
}

// indirectPairs returns each host address that kernels translate, in order, followed by the device's.
func (m *module) indirectPairs(s *stream) (pairs []uint64, _ error) {
	onDevice := map[uint64]uint64{}
	for _, indirect := range m.settings.Indirect {
		address, err := m.read(s, indirect.Variable)
		if err != nil {
			return nil, err
		}
		for word := range indirect.Words {
			onDevice[uint64(indirect.Host)+8*word] = address + 8*word
		}
	}
	for _, host := range slices.Sorted(maps.Keys(onDevice)) {
		pairs = append(pairs, host, onDevice[host])
	}
	return pairs, nil
}

// runList does a linker's part for constructors or destructors, and runs them.
func (m *module) runList(s *stream, kind string, variables []string) error {
	if len(variables) == 0 {
		return nil
	}
	runner, err := m.Kernel("nvptx$device$" + kind)
	if errors.Is(err, &driverError{code: errNotFound}) {
		return nil // clang can leave the list without its kernel, and LLVM runs such an image
	}
	functions := make([]uint64, len(variables))
	for i := 0; i < len(variables) && err == nil; i++ {
		functions[i], err = m.read(s, variables[i])
	}
	if err != nil {
		return err
	}
	list, err := m.newTable(s, functions)
	if err = cmp.Or(err, m.write(s, "__"+kind+"_array_start", list), m.write(s, "__"+kind+"_array_end", list+8*uint64(len(functions)))); err != nil {
		return err
	}
	return s.Launch(runner, new(devices.Launch))
}

func (m *module) read(s *stream, variable string) (uint64, error) {
	word := make([]byte, 8)
	address, err := m.Variable(variable)
	if err == nil {
		err = cmp.Or(s.Download(word, address), s.finish())
	}
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", variable, err)
	}
	return binary.LittleEndian.Uint64(word), nil
}

func (m *module) write(s *stream, variable string, value any) error {
	address, err := m.Variable(variable)
	if err == nil {
		err = upload(s, address, value)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", variable, err)
	}
	return nil
}

func upload(s *stream, dst devices.Addr, value any) error {
	encoded, err := binary.Append(nil, binary.LittleEndian, value)
	return cmp.Or(err, s.Upload(dst, encoded))
}

// newTable puts words in device memory for as long as the module is loaded.
func (m *module) newTable(s *stream, words []uint64) (uint64, error) {
	if len(words) == 0 {
		return 0, nil
	}
	size := 8 * uint64(len(words))
	address, err := s.Alloc(size)
	if err != nil {
		return 0, err
	}
	m.tables = append(m.tables, block{address, size})
	return uint64(address), upload(s, address, words)
}
