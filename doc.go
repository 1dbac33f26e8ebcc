// Package ferry maps Go data to devices and runs kernels on it, by the rules of
// OpenMP's target constructs.
//
// A [Map] names data and says which way it moves. An [Op] says what to do with
// some maps. A [Device] or a [Stream] carries an Op out, either at once with Run
// or in the background with Submit:
//
//	rt, err := ferry.Open(nil)
//	...
//	defer rt.Close()
//	err = rt.Device(0).Run(ctx, ferry.Target(kernel, ferry.Slice(ferry.To, x), ferry.Slice(ferry.ToFrom, y)))
//
// Each device counts the references to each mapped range. Data goes to the device
// when its first reference is made and comes back when its last is released, so
// an outer [Enter] or [Data] makes the maps within it cost no copy.
//
// A scheduler can leave the copies to ferry. It registers its data, names each [Handle] as read or
// written, and gives its tasks to the Runtime, which orders them, places them and moves what they need.
//
// Every method is safe for concurrent use. The data that an Op maps must not be
// changed by anything else until the Op has ended.
package ferry
