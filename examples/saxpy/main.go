// Saxpy computes y = a*x + y on a device.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/ferry/ferry"
)

var saxpy = ferry.Func("saxpy", func(team *ferry.Team) error {
	a, x, y := ferry.Arg[float32](team, 0), ferry.Arg[[]float32](team, 1), ferry.Arg[[]float32](team, 2)
	for i := range team.Range(len(x)) {
		y[i] += a * x[i]
	}
	return nil
})

func main() {
	rt, err := ferry.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	x, y := []float32{1, 2, 3, 4}, []float32{10, 20, 30, 40}
	region := ferry.Target(saxpy, ferry.Value(float32(2)), ferry.Slice(ferry.To, x), ferry.Slice(ferry.ToFrom, y))
	if err := rt.Device(0).Run(context.Background(), region.Teams(2)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(y)
	if err := rt.Close(); err != nil {
		log.Fatal(err)
	}
}
