package ferry_test

import (
	"context"
	"errors"
	"expvar"
	"fmt"
	"log"

	"github.com/ferry/ferry"
)

var double = ferry.Func("double", func(team *ferry.Team) error {
	x := ferry.Arg[[]int](team, 0)
	for i := range team.Range(len(x)) {
		x[i] *= 2
	}
	return nil
})

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleTarget() {
	rt, err := ferry.Open(nil)
	check(err)

	x := []int{1, 2, 3}
	check(rt.Device(0).Run(context.Background(), ferry.Target(double, ferry.Slice(ferry.ToFrom, x)).Teams(2)))
	fmt.Println(x)
	check(rt.Close())
	// Output: [2 4 6]
}

func ExampleData() {
	rt, err := ferry.Open(nil)
	check(err)
	dev, x := rt.Device(0), []int{1, 2, 3}

	check(dev.Run(context.Background(), ferry.Data(func(ctx context.Context) error {
		for range 3 { // x is on the device already, so these copy nothing
			check(dev.Run(ctx, ferry.Target(double, ferry.Slice(ferry.ToFrom, x))))
		}
		check(dev.Run(ctx, ferry.Update(ferry.Slice(ferry.From, x[:1]))))
		fmt.Println("inside:", x)
		return nil
	}, ferry.Slice(ferry.ToFrom, x))))
	fmt.Println("after:", x)
	check(rt.Close())
	// Output:
	// inside: [8 2 3]
	// after: [8 16 24]
}

func ExampleDevice_Submit() {
	rt, err := ferry.Open(nil)
	check(err)
	ctx, x := context.Background(), []int{1}

	// The dependence on x orders the regions, though each is on another device.
	var last *ferry.Future
	for _, dev := range rt.Devices() {
		last = dev.Submit(ctx, ferry.Target(double, ferry.Slice(ferry.ToFrom, x)), ferry.InOut(&x[0]))
	}
	check(last.Wait(ctx))
	fmt.Println(x)
	check(rt.Close())
	// Output: [16]
}

func ExampleStream() {
	rt, err := ferry.Open(nil)
	check(err)
	stream, err := rt.Device(0).NewStream()
	check(err)
	ctx, x := context.Background(), []int{1, 2}

	stream.Submit(ctx, ferry.Enter(ferry.Slice(ferry.To, x)))
	stream.Submit(ctx, ferry.Target(double, ferry.Slice(ferry.Present, x)))
	check(stream.Run(ctx, ferry.Exit(ferry.Slice(ferry.From, x))))
	fmt.Println(x)
	check(rt.Close())
	// Output: [2 4]
}

func ExampleNewMapper() {
	type Mesh struct {
		Values []int
		Index  map[string]int // stays on the host
	}
	rt, err := ferry.Open(&ferry.Options{Mappers: []ferry.Mapper{
		ferry.NewMapper(func(m *Mesh) []ferry.Map { return []ferry.Map{ferry.Slice(ferry.ToFrom, m.Values)} }),
	}})
	check(err)

	meshes := []Mesh{{[]int{1}, map[string]int{"a": 0}}, {[]int{2, 3}, nil}}
	negate := ferry.Func("negate", func(team *ferry.Team) error {
		for _, mesh := range ferry.Arg[[]Mesh](team, 0) {
			mesh.Values[0] *= -1
		}
		return nil
	})
	check(rt.Device(0).Run(context.Background(), ferry.Target(negate, ferry.Slice(ferry.ToFrom, meshes))))
	fmt.Println(meshes)
	check(rt.Close())
	// Output: [{[-1] map[a:0]} {[-2 3] map[]}]
}

func ExampleBuffer() {
	rt, err := ferry.Open(nil)
	check(err)
	first, err := ferry.NewBuffer[int](rt.Device(0), 2)
	check(err)
	second, err := ferry.NewBuffer[int](rt.Device(1), 2)
	check(err)

	x := []int{1, 2}
	for _, op := range []ferry.Op{
		ferry.Upload(first, x), ferry.Copy(second, first), ferry.Target(double, second.Arg()),
		ferry.Download(x, second), ferry.Free(first), ferry.Free(second),
	} {
		check(rt.Device(1).Run(context.Background(), op))
	}
	fmt.Println(x)
	check(rt.Close())
	// Output: [2 4]
}

func ExampleError() {
	rt, err := ferry.Open(nil)
	check(err)

	err = rt.Device(2).Run(context.Background(), ferry.Update(ferry.Slice(ferry.From|ferry.Present, []int{1}).Named("x")))
	if failure, ok := errors.AsType[*ferry.Error](err); ok {
		fmt.Println(failure.Op, failure.Device, failure.Name, errors.Is(err, ferry.ErrNotPresent))
	}
	check(rt.Close())
	// Output: update 2 x true
}

func ExampleRegister() {
	rt, err := ferry.Open(nil)
	check(err)
	ctx, x := context.Background(), []int{1, 2, 3}
	h, err := ferry.Register(rt, x)
	check(err)

	for _, dev := range rt.Devices() { // each waits for the one before, and takes the data from its device
		dev.Submit(ctx, ferry.Target(double, h.ReadWrite()))
	}
	check(rt.Run(ctx, ferry.Acquire(func(context.Context) error {
		fmt.Println(x)
		return nil
	}, h.Read())))
	fmt.Println(h.ValidOn())
	check(rt.Close())
	// Output:
	// [16 32 48]
	// true [3]
}

func ExampleRuntime_Stats() {
	ended := expvar.NewMap("ferry.ended")
	rt, err := ferry.Open(&ferry.Options{Observe: func(e ferry.Event) {
		if !e.Ended.IsZero() {
			ended.Add(e.Name, 1)
		}
	}})
	check(err)
	// A server with expvar.Handler now shows both under /debug/vars.
	expvar.Publish("ferry", expvar.Func(func() any { return rt.Stats() }))

	check(rt.Run(context.Background(), ferry.Target(double, ferry.Slice(ferry.ToFrom, []int{1, 2, 3}))))
	fmt.Println(ended)
	fmt.Println(expvar.Get("ferry").String()[:75])
	check(rt.Close())
	// Output:
	// {"double": 1}
	// {"Unfinished":0,"SubmitWaits":0,"Devices":[{"Launches":1,"UploadedBytes":24
}
