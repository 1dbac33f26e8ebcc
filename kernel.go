package ferry

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/queue"
)

// A Kernel is code that [Target] runs on a device.
type Kernel struct {
	name  string
	run   func(*Team) error
	image *Image // if run is nil
}

// An Image is compiled code: PTX or a cubin for a CUDA device, or an x86-64 shared
// object for a host device. A device loads it at its first launch there.
type Image struct{ program actors.Program }

// NewImage returns an image of a copy of code.
func NewImage(code []byte) *Image { return &Image{actors.Program{Image: slices.Clone(code)}} }

// Kernel returns the image's function of that name.
//
// It takes one parameter for each argument of its [Target]. A Value of up to eight bytes
// is passed as it is, and all else as a device address: a slice comes without its length.
func (im *Image) Kernel(name string) *Kernel { return &Kernel{name: name, image: im} }

// Func returns a kernel for host devices that calls run once for each team.
//
// The function gets the device's copies of its arguments from [Arg], and should
// capture no host data. It must not keep an argument after it returns, or store a
// pointer to Go memory in one: the collector does not see device memory.
func Func(name string, run func(team *Team) error) *Kernel { return &Kernel{name: name, run: run} }

// A Team is one of the parallel runs of a Go kernel. Teams may run in any order,
// so they must not wait for one another.
type Team struct {
	index, count int
	args         []Map
	words        []uint64
}

// Index returns the team's number, from 0.
func (t *Team) Index() int { return t.index }

// Count returns the number of teams.
func (t *Team) Count() int { return t.count }

// Range is a parallel for: it yields this team's share of the numbers from 0 to
// n-1. The shares are contiguous and differ in size by one at most.
func (t *Team) Range(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		size, larger := n/t.count, n%t.count
		end := (t.index+1)*size + min(t.index+1, larger)
		for i := t.index*size + min(t.index, larger); i < end && n > 0; i++ {
			if !yield(i) {
				return
			}
		}
	}
}

// Arg returns a kernel's argument i. T must be the type that its Map gives to
// kernels; otherwise Arg panics, which fails the operation.
func Arg[T any](team *Team, i int) (arg T) {
	if i < 0 || i >= len(team.args) {
		panic(fmt.Sprintf("ferry: argument %d of a kernel that has %d", i, len(team.args)))
	}
	m, word := &team.args[i], team.words[i]
	if want := reflect.TypeFor[T](); want != m.seen {
		panic(fmt.Sprintf("ferry: argument %d is a %v, not a %v", i, m.seen, want))
	}
	if m.form == formWord {
		copy(bytesOf(&arg), bytesOf(&word))
		return arg
	}
	// A pointer into Go memory, which a kernel gets with unified memory, must come
	// from a real one. Device memory stays in place until the kernel has ended.
	data := m.pointer
	if word != uint64(uintptr(data)) {
		data = unsafe.Pointer(raw.Pointer[byte](word))
	}
	switch m.form {
	case formValue:
		arg = *(*T)(data)
	case formPointer, formFields:
		*(*unsafe.Pointer)(unsafe.Pointer(&arg)) = data
	default:
		*(*[]struct{})(unsafe.Pointer(&arg)) = unsafe.Slice((*struct{})(data), m.count)
	}
	return arg
}

// A goLaunch is a Go kernel with its arguments, as the host driver runs it.
type goLaunch struct {
	kernel  *Kernel
	args    []Map
	execute func(func())
	only    Team // saves an allocation when there is one team
}

func (l *goLaunch) Name() string { return l.kernel.name }

func (l *goLaunch) Run(launch *devices.Launch) error {
	if launch.Teams[0] <= 1 {
		l.only.count, l.only.args, l.only.words = 1, l.args, launch.Args
		return l.kernel.run(&l.only)
	}
	league := &league{run: l.kernel.run, first: Team{count: int(launch.Teams[0]), args: l.args, words: launch.Args}}
	for range min(league.first.count, runtime.GOMAXPROCS(0)) - 1 {
		l.execute(league.work)
	}
	// This waits only for teams that are running, never for a helper to start.
	league.work()
	return league.done.Wait()
}

// A league hands its teams to whichever goroutines come to work on it.
type league struct {
	run          func(*Team) error
	first        Team
	taken, ended atomic.Int64
	failure      atomic.Pointer[error]
	done         queue.Future
}

func (l *league) work() {
	team := l.first
	for {
		if team.index = int(l.taken.Add(1) - 1); team.index >= team.count {
			return
		}
		if l.failure.Load() == nil {
			if err := l.runTeam(&team); err != nil {
				l.failure.CompareAndSwap(nil, new(err))
			}
		}
		if l.ended.Add(1) == int64(team.count) {
			l.done.Complete(*cmp.Or(l.failure.Load(), new(error)))
		}
	}
}

func (l *league) runTeam(team *Team) (err error) {
	defer queue.Recover(&err)
	return l.run(team)
}
