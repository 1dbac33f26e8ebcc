//go:build linux && amd64 && cgo

package llvm

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/trace/probe"
)

func init() { platform.RegisterFallback(newFallback) }

// A fallback opens one library, at the first image that needs it.
type fallback struct {
	*platform.Process
	search    search
	keptBlock int

	mu         probe.Mutex
	library    *library
	devices    []*device // by the library's numbers
	tried      []string  // the kinds of image that it has been asked about
	claimed    claims
	callbacks  []uintptr // for RPC
	endsAtExit sync.Once
}

func newFallback(process *platform.Process) platform.Fallback {
	r := process.Settings
	s := search{r.Text(librarySetting, "LLVM's libomptarget or its folder, for the images that ferry's drivers do not run"), r.Getenv}
	if isPrivileged() {
		s = search{getenv: func(string) string { return "" }}
	}
	return &fallback{Process: process, search: s, keptBlock: r.KeptBlock()}
}

func (f *fallback) Library(file *platform.File) (string, error) {
	f.mu.Lock("LLVM's runtime")
	defer f.mu.Unlock()
	if f.library != nil {
		return f.library.path, nil
	}
	found, err := f.search.candidates(file)
	if err != nil {
		return "", err
	}
	return found[0].path, nil
}

// open takes the first candidate that loads.
func (f *fallback) open(file *platform.File) error {
	if f.library != nil {
		return nil
	}
	found, whyNot := f.search.candidates(file)
	for _, c := range found {
		l, err := openLibrary(c.path, c.major, f.CallOut)
		if err == nil {
			f.library = l
			return nil
		}
		whyNot = cmp.Or(whyNot, err)
	}
	return whyNot
}

func (f *fallback) Take(file *platform.File, indices []int) (placements []platform.Placement, release func(), err error) {
	f.mu.Lock("LLVM's runtime")
	defer f.mu.Unlock()
	if err = f.open(file); err != nil {
		return nil, nil, err
	}
	l := f.library
	defer f.endsAtExit.Do(l.endAtExit) // after the vendor's runtime has queued its own handlers
	var images []span
	for _, i := range indices {
		images = append(images, lasting(file, file.Images[i].Bytes))
		err = cmp.Or(err, f.findDevices(file, file.Images[i], images[len(images)-1]))
	}
	for _, d := range f.devices {
		if i := d.choose(file.Images, indices); i >= 0 {
			placements = append(placements, platform.Placement{Image: i, Driver: d, Number: d.number})
		}
	}
	if err != nil || placements == nil {
		return nil, nil, err
	}
	t := newTable(file.Entries, &f.claimed)
	descriptor := l.describe(file, images, t.entries, file.Requires)
	for i := range placements {
		d := f.devices[placements[i].Number]
		placements[i].Load = sync.OnceValues(func() (devices.Image, error) { return d.load(t) })
	}
	err = l.registerImages(descriptor)
	f.passCallbacks()
	return placements, func() { l.unregisterImages(descriptor) }, err
}

// findDevices asks about one image alone, with no entries and so nothing to load. That is how to learn which devices are for it.
func (f *fallback) findDevices(file *platform.File, image abi.Image, contents span) error {
	kind := image.Triple + image.String()
	if image.Triple != "" && slices.Contains(f.tried, kind) {
		return nil
	}
	f.tried = append(f.tried, kind)
	l := f.library
	if image.IsBitcode() {
		l.prepareJIT(image.Family())
	}
	l.numbering.Lock()
	defer l.numbering.Unlock()
	err := l.registerImages(l.describe(file, []span{contents}, nil, nil))
	count, countErr := l.call(l.countDevices)
	for len(f.devices) < int(int32(count)) {
		f.devices = append(f.devices, newDevice(f, len(f.devices), image))
	}
	l.setCount(len(f.devices))
	return cmp.Or(err, countErr)
}

// choose returns the image that the library will most likely give the device, or -1. It does not tell.
func (d *device) choose(images []abi.Image, indices []int) int {
	chosen := -1
	for _, i := range slices.Backward(indices) {
		if images[i].Family() == d.family && (chosen < 0 || images[i].Architecture == d.info.Architecture || images[chosen].Architecture != d.info.Architecture) {
			chosen = i
		}
	}
	return chosen
}

// registerImages leaves the library's count of users at ferry's one. It would end with its last file, under ferry's devices.
func (l *library) registerImages(descriptor uintptr) error {
	_, err := l.call(l.register, descriptor)
	_, _ = l.call(l.letGo)
	return err
}

// unregisterImages only keeps them from being loaded. The library unloads nothing before it ends.
func (l *library) unregisterImages(descriptor uintptr) {
	_, _ = l.call(l.retain)
	_, _ = l.run(l.unregister, &arguments{descriptor})
}

func (f *fallback) Function(name string) (uintptr, error) {
	if found := f.library.forwarded[name]; found != 0 {
		return uintptr(found), nil
	}
	return 0, fmt.Errorf("%q does not have this routine", f.library.path)
}

func (f *fallback) ServeRPC(callback uintptr) {
	f.mu.Lock("LLVM's runtime")
	defer f.mu.Unlock()
	if f.callbacks = append(f.callbacks, callback); f.devices != nil {
		f.passCallbacks()
	}
}

// passCallbacks must follow a registration, as the library gives them to the plugins that have started.
func (f *fallback) passCallbacks() {
	for _, callback := range f.callbacks {
		_, _ = f.library.call(f.library.serveRPC, callback)
	}
}
