package offload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
)

// place numbers devices in the order of the images that first need them, as LLVM does.
// It returns why the fallback cannot have the images that need it.
func (r *Registry) place(b *Binary) (refusals []error) {
	r.mu.Lock("registration")
	defer r.mu.Unlock()
	routes := make([]platform.Route, len(b.Images))
	var foreign []int
	for i, image := range b.Images {
		if routes[i] = r.process.Platforms.Route(b.File, image); routes[i].WhyNotNative != nil {
			foreign = append(foreign, i)
		}
	}
	placements, err := r.handOver(b, foreign)
	for i, route := range routes {
		switch {
		case route.WhyNotNative == nil && slices.Index(routes, route) == i:
			r.placeOn(route, b, routes)
		case route.WhyNotNative == nil:
		case err != nil:
			refusals = append(refusals, fmt.Errorf("the image for %v needs LLVM's runtime (%w), but %w", b.Images[i], route.WhyNotNative, err))
			r.noteUnused(refusals[len(refusals)-1])
		default:
			r.placeForeign(route.Platform, b, i, slices.DeleteFunc(slices.Clone(placements), func(p platform.Placement) bool { return p.Image != i }))
		}
	}
	r.binaries = append(r.binaries, b)
	return refusals
}

// placeOn gives each of a platform's devices the best of the images that have its route.
func (r *Registry) placeOn(route platform.Route, b *Binary, routes []platform.Route) {
	p := route.Platform
	for _, driver := range r.driversOf(p) {
		var best []byte
		var bestRank int
		var whyNot error
		for i, image := range b.Images {
			if routes[i] != route {
				continue
			}
			if rank, err := p.Fit(image.Bytes, driver.Info()); err != nil {
				whyNot = cmp.Or(whyNot, err)
			} else if best == nil || rank > bestRank {
				best, bestRank = image.Bytes, rank
			}
		}
		if best == nil {
			r.noteUnused(whyNot)
		} else {
			r.add(&program{binary: b, platform: p}, best, driver)
		}
	}
}

// add gives a program its device, unless that has another image of the same binary.
func (r *Registry) add(p *program, image []byte, driver devices.Driver) {
	b := p.binary
	p.Program, p.device = actors.Program{Image: image, Symbols: b.Symbols}, r.numbered(driver)
	if !slices.ContainsFunc(b.programs, func(other *program) bool { return other.device == p.device }) {
		b.programs = append(b.programs, p)
		p.device.programs.edit(func(list []*program) []*program { return append(list, p) })
	}
}

func (r *Registry) handOver(b *Binary, images []int) (placements []platform.Placement, err error) {
	if len(images) == 0 {
		return nil, nil
	} else if err = r.process.Platforms.MayFallBack(); err == nil {
		placements, b.release, err = r.process.Platforms.Fallback.Take(b.File, images)
	}
	return placements, err
}

// placeForeign gives devices an image that the fallback has taken. family may be nil.
func (r *Registry) placeForeign(family *platform.Instance, b *Binary, image int, placements []platform.Placement) {
	if len(placements) == 0 {
		r.noteUnused(fmt.Errorf("LLVM's runtime finds none for %v", b.Images[image]))
	}
	r.identify(family, b.Images[image], placements)
	for _, placement := range placements {
		r.add(&program{binary: b, foreign: &placement}, b.Images[image].Bytes, r.standIns[placement.Driver])
	}
}

// identify chooses the driver for each device that the fallback has newly found. One GPU must be one device,
// whoever loads its images. Both runtimes list the GPUs that fit an image in the vendor's order.
func (r *Registry) identify(family *platform.Instance, image abi.Image, placements []platform.Placement) {
	found := slices.DeleteFunc(slices.Clone(placements), func(p platform.Placement) bool { return r.standIns[p.Driver] != nil })
	var own []devices.Driver
	if family != nil && len(found) > 0 {
		own = slices.DeleteFunc(slices.Clone(r.driversOf(family)), func(driver devices.Driver) bool {
			_, err := family.Fit(image.Bytes, driver.Info())
			return err != nil && !image.IsBitcode() || r.isStandIn(driver)
		})
	}
	for i, p := range found {
		if r.standIns[p.Driver] = p.Driver; len(own) == len(found) {
			r.standIns[p.Driver] = own[i]
		}
	}
}

func (r *Registry) isStandIn(driver devices.Driver) bool {
	for _, other := range r.standIns {
		if other == driver {
			return true
		}
	}
	return false
}

// ErrNotForeign is the answer for a device on which the fallback has no image.
var ErrNotForeign = errors.New("ferry's own driver runs it")

// ForeignNumber returns the number that the fallback has for a device.
func (d *Device) ForeignNumber() (int, error) {
	for _, p := range *d.programs.registered.Load() {
		if p.foreign != nil {
			return p.foreign.Number, nil
		}
	}
	return 0, ErrNotForeign
}
