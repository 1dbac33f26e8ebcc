package engine

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A readyQueue holds the constructs of one kind that may start on a device.
//
// A drainer takes tasks from it until it is empty, as one job of a stream actor, since a message and a goroutine for each
// task would cost more than all the rest. While any queued task may start, some drainer is on its way to
// take one. So a kernel that blocks holds up no other, until the device has no stream left.
type readyQueue struct {
	device     *Device
	hasKernels bool

	coming atomic.Int32 // the drainers that will look at the queue without first running a task
	mu     probe.Mutex
	tasks  byRank

	// A device with a budget works in rounds, each of the first tasks that fit in it together. If more began, each would
	// evict what another's successor is about to need. If a successor could go first, each chain
	// would run to its end alone, and find the inputs that it shares with the last one evicted.
	round  []*Task
	shares uint64 // of the round, and of the tasks that are running
}

func (q *readyQueue) add(t *Task) {
	if t.queued = probe.Begin(); q.device.budget > 0 {
		t.share = t.shareOfBudget()
	}
	q.mu.Lock("ready tasks")
	q.tasks.push(t)
	q.callIfNeededAndUnlock()
}

// shareOfBudget is the task's registered data, but no more than three times what it writes. Larger inputs
// are probably those of its neighbours too, and would make them run one at a time.
func (t *Task) shareOfBudget() uint64 {
	var written uint64
	for i := range t.maps {
		if t.maps[i].Type.Has(mapping.From) {
			written += t.sizeOfHandle(i)
		}
	}
	if all := t.registeredBytes(); all <= t.device.budget {
		return min(all, 3*written)
	}
	return 0 // it fails at once
}

func (q *readyQueue) firstFitsLocked() bool {
	return len(q.tasks) > 0 && q.shares+q.tasks[0].task.share <= q.device.budget
}

func (q *readyQueue) callIfNeededAndUnlock() {
	isNeeded := q.coming.Load() == 0 && (len(q.round) > 0 || q.firstFitsLocked())
	if isNeeded {
		q.coming.Add(1)
	}
	if q.mu.Unlock(); isNeeded {
		(&drainer{queue: q}).call()
	}
}

// take returns the next task, or nil, to a drainer that was coming. It is given the share of the drainer's last task.
func (q *readyQueue) take(ended uint64) (t *Task) {
	q.mu.Lock("ready tasks")
	q.shares -= ended
	if len(q.round) == 0 {
		for q.firstFitsLocked() && q.tasks[0].task.share > 0 {
			q.shares += q.tasks[0].task.share
			q.round = append(q.round, q.tasks.pop())
		}
	}
	switch {
	case len(q.round) > 0 && (len(q.tasks) == 0 || q.tasks[0].rank.Priority <= q.round[0].rank.Priority):
		t, q.round[0], q.round = q.round[0], nil, q.round[1:]
	case len(q.round) > 0 || q.firstFitsLocked():
		t = q.tasks.pop()
		q.shares += t.share
	}
	q.coming.Add(-1)
	q.callIfNeededAndUnlock()
	return t
}

func (q *readyQueue) len() int {
	q.mu.Lock("ready tasks")
	defer q.mu.Unlock()
	return len(q.tasks) + len(q.round)
}

type drainer struct {
	queue *readyQueue
	task  *Task  // the one that it is running
	share uint64 // that of the last one, until the queue has been told
}

// RunsKernel tells the device which of its streams the drainer may take.
func (d *drainer) RunsKernel() bool { return d.queue.hasKernels }

// TracesItsWaits keeps the drainer's own wait for a stream from counting as one more.
func (*drainer) TracesItsWaits() {}

// Advance implements queue.Op.
func (d *drainer) Advance(lane *queue.Lane) (*queue.Future, error) {
	for began := time.Now(); ; {
		if d.task == nil {
			if d.take(); d.task == nil {
				return nil, nil
			}
		}
		wait, err := d.task.Advance(lane)
		if wait != nil {
			return wait, nil
		}
		if d.end(err); time.Since(began) < drainersSlice {
			continue
		} else if d.queue.device.runtime.hasProgramsExecutor {
			(&drainer{queue: d.queue, share: d.share}).call()
			return nil, nil
		}
		runtime.Gosched()
		began = time.Now()
	}
}

// drainersSlice is how long a drainer keeps its processor. It gives that up between tasks, well before Go would
// take it in the middle of one. Else begun tasks would pile up, and priorities and rounds would mean little.
const drainersSlice = time.Millisecond

func (d *drainer) call() { d.queue.device.core.Submit(d).OnComplete(d.ended) }

func (d *drainer) take() {
	if d.task = d.queue.take(d.share); d.task != nil {
		d.share = d.task.share
		d.task.queued.End(probe.StreamQueue, "")
	}
}

func (d *drainer) end(err error) {
	t := d.task
	d.task = nil
	d.queue.coming.Add(1) // so that a successor calls nobody else
	t.end(err)
}

// ended has work to do only if the drainer's task has ended its goroutine, or if the drainer has got no stream.
func (d *drainer) ended(err error) {
	switch {
	case d.task != nil:
		d.end(err)
		d.call()
	case err != nil && !errors.Is(err, actors.ErrClosed): // a closed device has no task, and its Executor may be gone
		d.queue.device.runtime.options.Executor(func() { // as each task may fail in turn, without a wait between
			if d.take(); d.task != nil {
				d.ended(err)
			}
		})
	}
}
