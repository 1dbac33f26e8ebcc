package construct

import (
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a device and a stream for a test. Its host memory is outside the Go
// heap, as a C program's is.
type rig struct {
	t       testing.TB
	device  *actors.Device
	stream  *actors.Stream
	unified bool

	names     []string // by label
	warnings  []*Error
	bytesRead atomic.Uint64
}

func newRig(t testing.TB, driver devices.Driver) *rig {
	r := &rig{t: t, device: actors.NewSystem(nil).NewDevice(driver), names: []string{""}}
	r.stream = r.newStream()
	t.Cleanup(func() { assert.NoError(t, r.device.Close()) })
	return r
}

func (r *rig) newStream() *actors.Stream {
	stream, err := r.device.NewStream()
	require.NoError(r.t, err)
	return stream
}

func (r *rig) Origin(label uintptr, _ mapping.Range) *mapping.Origin {
	return &mapping.Origin{Name: r.names[label]}
}

func (r *rig) Warn(err *Error) { r.warnings = append(r.warnings, err) }

const toFrom = mapping.To | mapping.From

// words returns n zeroed words of host memory that start on a page.
func (r *rig) words(n int) []uint64 {
	pages, err := unix.Mmap(-1, 0, 8*n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, unix.Munmap(pages)) })
	return raw.Slice[uint64](uintptr(unsafe.Pointer(&pages[0])), n)
}

func addressOf(words []uint64) mapping.HostAddr {
	return mapping.HostAddr(unsafe.Pointer(unsafe.SliceData(words)))
}

func section(t mapping.Type, words []uint64) mapping.Row {
	return mapping.Row{Base: addressOf(words), Begin: addressOf(words), Size: 8 * uint64(len(words)), Type: t}
}

// pointee sets the pointer in slot[0] to words, and returns the item that maps and attaches them.
func pointee(slot, words []uint64) mapping.Row {
	slot[0] = uint64(addressOf(words))
	item := section(mapping.To|mapping.PtrAndObj, words)
	item.Base = addressOf(slot)
	return item
}

// A directive is a construct with its rows, as a door keeps them.
type directive struct {
	Construct
	*rig
	rows       []mapping.Row
	components map[int][]mapping.Row // of the rows that have a mapper
	addMore    func(*mapping.List)
	items      []int // by row
	isListed   bool  // it offers no Rows
	columns    [5][]uint64
}

func (r *rig) construct(kind mapping.Directive, rows ...mapping.Row) *directive {
	d := &directive{rig: r}
	d.prepare(kind, rows, nil)
	return d
}

func (r *rig) newMemo() *Memo {
	memo := NewMemo()
	require.NotNil(r.t, memo)
	r.t.Cleanup(memo.Close)
	return memo
}

func (r *rig) region(kernel fakedevice.Kernel, rows ...mapping.Row) *directive {
	d := r.construct(mapping.Region, rows...)
	d.Kernel = kernel
	return d
}

func (d *directive) prepare(kind mapping.Directive, rows []mapping.Row, components map[int][]mapping.Row) {
	d.Reset(kind, d.rig.device, d, d.rig.unified)
	if d.rows, d.components = rows, components; len(components) > 0 || d.isListed {
		return
	}
	var first [5]*uint64
	for i := range d.columns {
		d.columns[i] = d.columns[i][:0]
		for _, row := range rows {
			d.columns[i] = append(d.columns[i], [...]uint64{uint64(row.Base), uint64(row.Begin), row.Size, uint64(row.Type), uint64(row.Label)}[i])
		}
		first[i] = unsafe.SliceData(d.columns[i])
	}
	d.Rows = Rows{len(rows), first[0], first[1], first[2], first[3], first[4]}
}

func (d *directive) AddItems(list *mapping.List) error {
	d.items = d.items[:0]
	for i := range d.rows {
		if components, hasMapper := d.components[i]; hasMapper {
			d.items = append(d.items, list.AddMapped(&d.rows[i], components))
		} else {
			d.items = append(d.items, list.Add(&d.rows[i]))
		}
	}
	if d.addMore != nil {
		d.addMore(list)
	}
	return nil
}

func (r *rig) run(kind mapping.Directive, items ...mapping.Row) {
	require.NoError(r.t, r.stream.Run(r.construct(kind, items...)))
}

func (r *rig) translate(words []uint64) devices.Addr {
	address, mapped := r.device.Translate(addressOf(words))
	require.True(r.t, mapped)
	return address
}

func (r *rig) read(address devices.Addr, n int) []uint64 {
	words := make([]uint64, n)
	r.bytesRead.Add(8 * uint64(n))
	require.NoError(r.t, r.stream.Run(queue.Issue(func(lane *queue.Lane) {
		lane.Download(unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 8*n), address, shadow.Mask{})
	})))
	return words
}

// traffic leaves out what the test itself has read.
func (r *rig) traffic() actors.Stats {
	stats := r.device.Stats()
	stats.DownloadedBytes -= r.bytesRead.Load()
	return stats
}

func (r *rig) write(address devices.Addr, value uint64) {
	require.NoError(r.t, r.stream.Run(queue.Issue(func(lane *queue.Lane) { lane.Store(address, value) })))
}

func (r *rig) requireNothingMapped() {
	for e := range r.device.Table().All() {
		require.Fail(r.t, "an entry is left", "%v", e.Range())
	}
	stats := r.device.Stats()
	require.Equal(r.t, stats.AllocatedBytes, stats.FreedBytes, "device memory has leaked")
}

func isPending(f *queue.Future) bool { return !hasEnded(f) }
