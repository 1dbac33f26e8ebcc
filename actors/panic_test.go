package actors

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

func TestAnEntryActorSurvivesAPanic(t *testing.T) {
	d := NewSystem(nil).NewDevice(host.New(0))
	defer func() { require.NoError(t, d.Close()) }()
	e, _ := d.Table().Insert(&mapping.Spec{Range: mapping.Range{Begin: 8, End: 16}, Refs: mapping.Dynamic})
	require.True(t, e.TryTurn())
	first, second := &Update{Brief: func() { panic("boom") }}, &Update{Brief: func() {}}
	d.Order(e, first)
	d.Order(e, second)
	d.EndTurn(e)
	require.ErrorAs(t, first.Answered.Wait(), new(*queue.PanicError))
	require.NoError(t, second.Answered.Wait())
	require.True(t, e.TryTurn())
}
