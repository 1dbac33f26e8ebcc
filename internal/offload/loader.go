package offload

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// A loader is the driver that a registered device's actor sees. It loads through the platform.
type loader struct {
	devices.Driver
	registry *Registry
	device   *Device
	images   []*image
}

type image struct {
	devices.Image
	loader   *loader
	replicas []*replica // that its kernels can reach
}

func (l *loader) Load(contents []byte) (devices.Image, error) {
	p := l.programOf(contents)
	if p == nil {
		return nil, errors.New("its library is being closed")
	}
	loaded, err := l.load(p)
	if err != nil {
		return nil, err
	}
	if resident, ok := loaded.(platform.Resident); ok {
		event.NoteImage(resident.Base(), p.Image)
	}
	im := &image{Image: loaded, loader: l}
	im.borrowSymbols(p)
	if err = im.findReplicas(p.Symbols); err != nil {
		return nil, errors.Join(err, loaded.Unload())
	}
	l.images = append(l.images, im)
	return im, nil
}

func (l *loader) load(p *program) (devices.Image, error) {
	if p.foreign != nil {
		return p.foreign.Load()
	}
	described := &platform.Image{Bytes: p.Image, Device: l.device.Number, Devices: len(l.registry.Devices()), Indirect: p.binary.Indirect}
	for _, earlier := range l.images {
		described.Earlier = append(described.Earlier, earlier.Image)
	}
	return p.platform.Load(l.Driver, described)
}

func (l *loader) programOf(contents []byte) *program {
	for _, p := range *l.device.programs.registered.Load() {
		if unsafe.SliceData(p.Image) == unsafe.SliceData(contents) {
			return p
		}
	}
	return nil
}

// borrowSymbols completes the list that the actor is about to publish.
func (im *image) borrowSymbols(p *program) {
	for _, other := range *im.loader.device.programs.registered.Load() {
		for i := 0; other != p && i < len(other.binary.Lent); i++ {
			lent := other.binary.Lent[i]
			_, err := im.Variable(lent.Name)
			if err == nil && !slices.ContainsFunc(p.Symbols, func(own actors.Symbol) bool { return own.Name == lent.Name }) {
				p.Symbols = append(slices.Clip(p.Symbols), lent)
			}
		}
	}
}

// findReplicas looks for the variables that an earlier image has mapped already. One
// that the program cannot change needs nothing: each image has its value.
func (im *image) findReplicas(symbols []actors.Symbol) error {
	l := im.loader
	for _, symbol := range symbols {
		e := l.device.Table().At(symbol.Host.Begin)
		if symbol.Kind != actors.VariableSymbol || e == nil || e.Storage() != mapping.Declared || e.Range() != symbol.Host ||
			!l.registry.process.IsWritable(symbol.Host.Begin) {
			continue
		}
		address, err := im.Variable(symbol.Name)
		if err != nil {
			return fmt.Errorf("variable %s: %w", symbol.Name, err)
		}
		if !slices.ContainsFunc(im.replicas, func(r *replica) bool { return r.address == address }) {
			im.replicas = append(im.replicas, &replica{host: symbol.Host, address: address})
		}
	}
	linked, isLinked := im.Image.(platform.Linked)
	for i := 0; isLinked && i < len(l.images); i++ {
		for _, r := range l.images[i].replicas {
			if slices.Contains(linked.Imports(), l.images[i].Image) && !slices.Contains(im.replicas, r) {
				im.replicas = append(im.replicas, r)
			}
		}
	}
	return nil
}

func (im *image) Kernel(name string) (devices.Kernel, error) {
	kernel, err := im.Image.Kernel(name)
	if err != nil {
		return nil, err
	}
	return &Kernel{kernel, im.loader.device, im.replicas}, nil
}

func (im *image) Unload() error {
	im.loader.images = slices.DeleteFunc(im.loader.images, func(other *image) bool { return other == im })
	return im.Image.Unload()
}
