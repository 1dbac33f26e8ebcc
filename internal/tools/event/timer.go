package event

// A Timer is an Observer that only measures. While all of a site's observers are Timers, its work keeps
// its pace: a deferred directive may go to a stream, and so be reported on other goroutines, and an
// asynchronous device's transfers end together, at the next wait. No event has Items, and Mapped and Unmapped are left out.
type Timer interface {
	Observer
	OnlyTimes()
}

// IsOnlyTimed reports whether all of the site's observers are Timers.
func (s *Site) IsOnlyTimed() bool {
	for _, observer := range s.Observers {
		if _, is := observer.(Timer); !is {
			return false
		}
	}
	return true
}
