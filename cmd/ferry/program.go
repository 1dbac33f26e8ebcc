package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/launcher/library"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/event"
)

// An offloadFile is a part of a program that has device code.
type offloadFile struct {
	platform.File
	compilers []abi.Compiler
}

// offloadFiles returns those of the program and of the libraries that it starts with, in the order in which they register.
func offloadFiles(program string) (files []offloadFile, _ error) {
	program, err := filepath.EvalSymlinks(program) // $ORIGIN is the folder of the file itself
	if err != nil {
		return nil, err
	}
	paths := append([]string{program}, library.NeededBy(program, os.Environ())...)
	for _, path := range slices.Backward(paths) {
		f, err := abi.OpenFile(path)
		if err != nil {
			return nil, err
		}
		images, err := f.Images()
		if images != nil {
			described := platform.File{Descriptor: &abi.Descriptor{Images: images}, Path: path, Program: program, HasCUDALanguage: f.HasSymbol("llvmLaunchKernel")}
			files = append(files, offloadFile{described, f.Compilers()})
		}
		if _ = f.Close(); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// number registers the files as the library would, which loads nothing.
func number(platforms *platform.Set, files []offloadFile) *offload.Registry {
	registry := new(offload.Registry)
	registry.Init(offload.Process{
		Platforms: platforms, Go: func(run func()) { go run() },
		Wrap: func(driver devices.Driver) devices.Driver { return driver }, Site: func(*offload.Device) *event.Site { return nil },
	})
	for i := range files {
		registry.Register(&offload.Binary{File: &files[i].File})
	}
	return registry
}

// countDevices counts the accelerators that the program may use, or else the host's devices.
// A program without images of its own, such as an interpreter, may use any of ferry's own.
func countDevices(program string) int {
	_, reader := settings.Read(os.Getenv)
	platforms := platform.Open(&platform.Process{Settings: reader})
	if files, _ := offloadFiles(program); files != nil {
		all := number(platforms, files).Devices()
		accelerators := slices.DeleteFunc(slices.Clone(all), func(d *offload.Device) bool { return d.Info().Architecture == platform.HostArchitecture })
		if len(accelerators) > 0 {
			return len(accelerators)
		}
		return max(len(all), 1)
	}
	for _, p := range slices.Backward(platforms.Native) {
		if drivers, _ := p.Drivers(); len(drivers) > 0 {
			return len(drivers)
		}
	}
	return 1
}

// describeProgram says where each of a program's images goes, and why.
func describeProgram(text *strings.Builder, program string, platforms *platform.Set, inForce settings.Settings) error {
	files, err := offloadFiles(program)
	if err != nil {
		return err
	} else if files == nil {
		return fmt.Errorf("%q has no device code, nor have the libraries that it starts with", program)
	}
	for _, f := range slices.Backward(files) {
		fmt.Fprintf(text, "\n%s, built by %s:\n  image\ttriple\tdriver\twhy\n", abi.Printable(f.Path), compilerNames(f.compilers))
		for _, image := range f.Images {
			driver, why := explainRoute(platforms, &f.File, image)
			fmt.Fprintf(text, "  %v\t%s\t%s\t%s\n", image, image.Triple, driver, why)
		}
	}
	if text.WriteString("\nIts devices:\n"); inForce.Offload == "disabled" {
		text.WriteString("  none, because OMP_TARGET_OFFLOAD is disabled\n")
		return nil
	}
	registry := number(platforms, files)
	if len(registry.Devices()) == 0 {
		fmt.Fprintf(text, "  %v\n", registry.WhyNoDevices())
	}
	for _, d := range registry.Devices() {
		fmt.Fprintf(text, "  %d\t%s\t%s\n", d.Number, d.Info().Name, d.Info().Architecture)
	}
	return nil
}

func compilerNames(compilers []abi.Compiler) string {
	if compilers == nil {
		return "a compiler that has left no version"
	}
	var names []string
	for _, compiler := range compilers {
		names = append(names, compiler.Name)
	}
	return strings.Join(names, " and ")
}

func explainRoute(platforms *platform.Set, file *platform.File, image abi.Image) (driver, why string) {
	route := platforms.Route(file, image)
	if route.WhyNotNative == nil {
		return route.Platform.Name, fmt.Sprintf("ferry has its own driver for %s code", route.Platform.Code)
	}
	err := platforms.MayFallBack()
	var path string
	if err == nil {
		path, err = platforms.Fallback.Library(file)
	}
	if err != nil {
		return "none", fmt.Sprintf("%v, and %v", route.WhyNotNative, err)
	}
	return platform.FallbackName, fmt.Sprintf("%v, so it goes to %s", route.WhyNotNative, abi.Printable(path))
}
