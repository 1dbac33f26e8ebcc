package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// Wait returns a task's error once it has ended, or ctx's if that is done first.
func Wait(ctx context.Context, f *queue.Future) error {
	if err := await(ctx, f); err != nil {
		return err
	}
	_, err := Poll(f)
	return err
}

// await returns an error only if ctx is done before f has ended.
func await(ctx context.Context, f *queue.Future) error {
	if done, _ := f.Poll(); done || ctx.Done() == nil {
		_ = f.Wait()
		return nil
	}
	defer probe.Begin().End(probe.FutureWait, "")
	select {
	case <-f.Done():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Poll reports whether a task has ended and how. A failure then counts as seen.
func Poll(f *queue.Future) (done bool, err error) {
	done, err = f.Poll()
	return done, markSeen(err)
}

// OnDone arranges one call of callback with a task's error.
func OnDone(f *queue.Future, callback func(error)) {
	f.OnComplete(func(err error) {
		mustReturn("a completion callback", func() { callback(withoutSeeing(err)) })
	})
}

// mustReturn ends the program if one of its functions panics or ends its goroutine. An actor's
// mailbox would swallow that, and with it the tasks that were to be told next.
func mustReturn(what string, f func()) {
	guard(func() error { f(); return nil }, func(err error) {
		if cause, failed := errors.AsType[*queue.PanicError](err); failed {
			go panic(fmt.Sprintf("ferry: in %s: %v\n\n%s", what, cause, cause.Stack))
			select {}
		}
	})
}
