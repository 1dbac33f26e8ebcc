package engine

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/guest/labels"
	"github.com/ferry/ferry/queue"
)

// A goLaunch is a Go kernel with its arguments, as the host driver runs it.
type goLaunch struct {
	kernel  *Kernel
	args    []Map
	execute func(func())
	only    Team // has the context, and saves an allocation when there is one team
	hasRun  bool
}

func (l *goLaunch) Name() string { return l.kernel.name }

func (l *goLaunch) Run(launch *devices.Launch) error {
	if l.hasRun = true; launch.Teams[0] <= 1 {
		l.only.count, l.only.args, l.only.words = 1, l.args, launch.Args
		return callKernel(&l.only, l.kernel.run)
	}
	return l.runLeague(launch)
}

func (l *goLaunch) runLeague(launch *devices.Launch) (err error) {
	league := &league{run: l.kernel.run, labels: labels.Save(), first: Team{ctx: l.only.ctx, count: int(launch.Teams[0]), args: l.args, words: launch.Args}}
	for range min(league.first.count, runtime.GOMAXPROCS(0)) - 1 {
		l.execute(league.help)
	}
	// This waits only for teams that are running, never for a helper to start. It must do so after runtime.Goexit too.
	defer func() { err = league.done.Wait() }()
	league.work()
	return nil
}

// A league hands its teams to whichever goroutines come to work on it.
type league struct {
	run          func(*Team) error
	labels       labels.Saved
	first        Team
	taken, ended atomic.Int64
	failure      atomic.Pointer[error]
	done         queue.Future
}

func (l *league) help() {
	defer labels.Save().Restore()
	l.labels.Restore()
	l.work()
}

func (l *league) work() {
	for team := l.first; ; {
		if team.index = int(l.taken.Add(1) - 1); team.index >= team.count {
			return
		} else if team.ctx.Err() != nil {
			l.end(context.Cause(team.ctx))
		} else {
			guard(func() error { return callKernel(&team, l.run) }, l.end)
		}
	}
}

// end counts a team. After a failure it counts those that have not started, too.
func (l *league) end(err error) {
	count, teams := int64(l.first.count), int64(1)
	if err != nil {
		l.failure.CompareAndSwap(nil, new(err))
		teams += max(count-l.taken.Swap(count), 0)
	}
	if l.ended.Add(teams) == count {
		l.done.Complete(*cmp.Or(l.failure.Load(), new(error)))
	}
}
