package construct

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A saboteur panics at one of the calls that a construct makes to its observer and its Source.
type saboteur struct {
	*directive
	callsLeft int
}

func (s *saboteur) step() {
	if s.callsLeft--; s.callsLeft == 0 {
		panic(errInjected)
	}
}

func (s *saboteur) Observe(*event.Event) func() {
	s.step()
	return s.step
}

func (s *saboteur) AddItems(list *mapping.List) error {
	s.step()
	return s.directive.AddItems(list)
}

func (s *saboteur) Origin(label uintptr, r mapping.Range) *mapping.Origin {
	s.step()
	return s.directive.Origin(label, r)
}

func TestAPanicAtAnyStepIsUnwound(t *testing.T) {
	r := newRig(t, new(fakedevice.Driver))
	resident, fresh, private := r.words(2), r.words(2), r.words(1)
	rows := []mapping.Row{
		section(toFrom, resident), section(toFrom, fresh), section(toFrom|mapping.Always, resident),
		pointee(fresh[1:], resident), section(mapping.Private|mapping.To, private),
	}
	for _, kind := range []mapping.Directive{mapping.Region, mapping.EnterData, mapping.Update, mapping.ExitData} {
		for _, observed := range []bool{false, true} {
			for victim, hit := 1, true; hit; victim++ {
				r.run(mapping.EnterData, section(mapping.To, resident))
				s, running := &saboteur{r.construct(kind, rows...), victim}, 0
				s.source, s.Kernel = s, fakedevice.Kernel(func(*devices.Launch) error { return nil })
				s.Around = &Around{queue.Issue(func(*queue.Lane) { running++ }), queue.Issue(func(*queue.Lane) { running-- })}
				if observed {
					s.Site = &event.Site{Observers: []event.Observer{s}}
				}
				err := r.stream.Run(s)
				if hit = s.callsLeft <= 0; hit {
					require.ErrorIs(t, err, errInjected, "directive %d, call %d", kind, victim)
				} else {
					require.NoError(t, err)
				}
				require.Zero(t, running, "the work after the kernel was left out")

				// These would hang on a turn or an entry that was left behind, and leak on a pin.
				r.run(mapping.Update, section(mapping.To, resident), section(mapping.To, fresh))
				if e := r.device.Table().At(addressOf(resident)); kind == mapping.Region || kind == mapping.Update {
					require.Equal(t, 1, e.State().Dynamic())
				}
				r.run(mapping.ExitData, section(mapping.Delete, resident), section(mapping.Delete, fresh))
				r.requireNothingMapped()
			}
		}
	}
}
