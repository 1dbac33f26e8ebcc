// Gpu computes y = a*x + y on each NVIDIA GPU, with a kernel in PTX.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/devices/cuda"
)

//go:embed saxpy.ptx
var ptx []byte

var saxpy = ferry.NewImage(ptx).Kernel("saxpy")

func main() {
	drivers, err := cuda.Drivers()
	if err != nil {
		log.Fatal(err)
	}
	rt, err := ferry.Open(&ferry.Options{Drivers: drivers})
	if err != nil {
		log.Fatal(err)
	}
	for _, gpu := range rt.Devices() {
		if err := run(gpu); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: the result is right\n", gpu.Info().Name)
	}
	if err := rt.Close(); err != nil {
		log.Fatal(err)
	}
}

func run(gpu *ferry.Device) error {
	const n, threads = 1 << 20, 256
	x, y := make([]float32, n), make([]float32, n)
	for i := range x {
		x[i], y[i] = float32(i), 1
	}
	region := ferry.Target(saxpy, ferry.Value(uint32(n)), ferry.Value(float32(2)), ferry.Slice(ferry.To, x), ferry.Slice(ferry.ToFrom, y))
	if err := gpu.Run(context.Background(), region.Teams(n/threads).Threads(threads)); err != nil {
		return err
	}
	for i := range y {
		if y[i] != 2*x[i]+1 {
			return fmt.Errorf("y[%d] is %v", i, y[i])
		}
	}
	return nil
}
