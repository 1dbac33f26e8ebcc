//go:build linux && cgo

package cuda

import (
	"cmp"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
)

const (
	stagingSize = 1 << 20
	// The driver stages larger copies itself, and overlaps that with the transfer.
	maxStaged = stagingSize / 4
)

// staging is a stream's pinned buffer.
type staging struct {
	base devices.Addr
	free []byte
}

// deliver empties the buffer, whose copies have all ended.
func (s *stream) deliver(succeeded bool) {
	if s.Deliver(succeeded); s.staging.base != 0 {
		s.staging.free = raw.Bytes(s.staging.base, stagingSize)
	}
}

// Stage returns room in the buffer. If that is full, it waits for the stream's copies,
// but never for a kernel: behind one, it goes on in pageable memory.
func (s *stream) Stage(size int) (room []byte, err error) {
	t := &s.staging
	if len(t.free) < size && t.base != 0 && (s.hasKernel || s.exposed) {
		if err = s.postpone(); err != nil {
			return nil, err
		}
		t.free = make([]byte, stagingSize)
		s.pinned.bytes(t.free)
	} else if len(t.free) < size {
		if t.base == 0 {
			t.base, err = s.AllocPinned(stagingSize)
		} else {
			err = cmp.Or(s.FlushUploads(), s.drain())
		}
		if s.deliver(err == nil); err != nil {
			return nil, err
		}
	}
	room, t.free = t.free[:size], t.free[min((size+15)&^15, len(t.free)):]
	return room, nil
}

func addressOf(pinned []byte) uintptr { return uintptr(unsafe.Pointer(&pinned[0])) }

func (s *stream) Send(dst devices.Addr, staged []byte) error {
	return s.issue(cuMemcpyHtoDAsync, uintptr(dst), addressOf(staged), uintptr(len(staged)))
}

func (s *stream) Fetch(staged []byte, src devices.Addr) error {
	return s.issue(cuMemcpyDtoHAsync, addressOf(staged), uintptr(src), uintptr(len(staged)))
}

func (s *stream) Upload(dst devices.Addr, src []byte) error {
	if len(src) <= maxStaged {
		return s.UploadSmall(dst, src)
	} else if err := cmp.Or(s.Flush(), s.postpone()); err != nil {
		return err
	}
	return s.issue(cuMemcpyHtoDAsync, uintptr(dst), s.pinned.bytes(src), uintptr(len(src)))
}

func (s *stream) Download(dst []byte, src devices.Addr) error {
	if len(dst) <= maxStaged {
		return s.DownloadSmall(dst, src)
	} else if err := cmp.Or(s.Flush(), s.postpone()); err != nil {
		return err
	}
	return s.issue(cuMemcpyDtoHAsync, s.pinned.bytes(dst), uintptr(src), uintptr(len(dst)))
}

func (s *stream) Fill(dst devices.Addr, value byte, size uint64) error {
	if isFresh, err := s.FillIfFresh(dst, value, size); isFresh {
		return err
	}
	if err := s.Flush(); err != nil || size == 0 {
		return err
	}
	return s.issue(cuMemsetD8Async, uintptr(dst), uintptr(value), uintptr(size))
}
