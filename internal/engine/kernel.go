package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/queue"
)

// A Kernel is a Go function, or a name in an image.
type Kernel struct {
	name  string
	run   func(*Team) error
	image *Image // if run is nil
}

// Func returns a kernel that calls run once for each team.
func Func(name string, run func(team *Team) error) *Kernel { return &Kernel{name: name, run: run} }

// A Team is one of the parallel runs of a Go kernel.
type Team struct {
	index, count int
	args         []Map
	words        []uint64
}

// Index returns the team's number, from 0.
func (t *Team) Index() int { return t.index }

// Count returns the number of teams.
func (t *Team) Count() int { return t.count }

// Arg returns a kernel's argument i, and panics if that is no T.
func Arg[T any](team *Team, i int) (arg T) {
	if i < 0 || i >= len(team.args) {
		panic(fmt.Sprintf("ferry: argument %d of a kernel that has %d", i, len(team.args)))
	}
	m, word := &team.args[i], team.words[i]
	if want := reflect.TypeFor[T](); raw.Boxed(&want) != raw.Boxed(&m.Seen) {
		m.mustBe(i, want)
	}
	if m.Form == FormWord {
		copy(bytesOf(&arg), bytesOf(&word))
		return arg
	}
	// A pointer into Go memory, which a kernel gets with unified memory, must come
	// from a real one. Device memory stays in place until the kernel has ended.
	data := m.Pointer
	if word != uint64(uintptr(data)) {
		data = unsafe.Pointer(raw.Pointer[byte](word))
	}
	switch m.Form {
	case FormValue:
		arg = *(*T)(data)
	case FormPointer, FormFields:
		*(*unsafe.Pointer)(unsafe.Pointer(&arg)) = data
	default:
		*(*[]struct{})(unsafe.Pointer(&arg)) = unsafe.Slice((*struct{})(data), m.Count)
	}
	return arg
}

func (m *Map) mustBe(i int, want reflect.Type) {
	if want != m.Seen {
		panic(fmt.Sprintf("ferry: argument %d is a %v, not a %v", i, m.Seen, want))
	}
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
