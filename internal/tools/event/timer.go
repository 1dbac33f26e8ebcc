package event

// A Timer is an Observer that only measures. As a site's only observer, it leaves the work its pace: a construct
// keeps its short cuts, a deferred one may go to a stream, and so be reported on other goroutines, and an asynchronous
// device's transfers end together, at the next wait. No event has Items, and Mapped, Unmapped and Attach are left out.
type Timer interface {
	Observer
	// Start must copy what it keeps of e. Unlike Observe, these two need no memory for each event.
	Start(e *Event)
	// Stop ends the site's innermost event, or all of its transfers.
	Stop(s *Site, err error)
}

// timing is what a site keeps from one event to the next, and through Renew.
type timing struct {
	event *Event
	stop  func(error)
}

// IsOnlyTimed reports whether the site's only observer is a Timer.
func (s *Site) IsOnlyTimed() bool { return s.timer() != nil }

func (s *Site) timer() (t Timer) {
	if len(s.Observers) == 1 {
		t, _ = s.Observers[0].(Timer)
	}
	return t
}

// NewEvent returns a copy of e. If the site IsOnlyTimed, that lasts until the next call.
func (s *Site) NewEvent(e Event) *Event {
	if s.timing.event == nil || !s.IsOnlyTimed() {
		s.timing.event = new(Event)
	}
	*s.timing.event = e
	return s.timing.event
}

func (s *Site) beginTimed(t Timer, e *Event) (end func(error)) {
	if s.timing.stop == nil {
		s.timing.stop = func(err error) { s.timer().Stop(s, err) }
	}
	t.Start(e)
	return s.timing.stop
}

// Renew returns an empty site. That is s itself if only a Timer has seen it, as other observers may keep theirs. s may be nil.
func (s *Site) Renew(observers []Observer) *Site {
	if s == nil || !s.IsOnlyTimed() {
		return &Site{Observers: observers}
	}
	*s = Site{Observers: observers, timing: s.timing}
	return s
}
