package profile

// A duration has two measures, in nanoseconds. The shared one divides each moment equally among
// the directives that are under way, so that those of all threads add up to no more than has elapsed.
type duration struct{ wall, shared uint64 }

func (d duration) plus(o duration) duration  { return duration{d.wall + o.wall, d.shared + o.shared} }
func (d duration) minus(o duration) duration { return duration{d.wall - o.wall, d.shared - o.shared} }

func (d duration) times(fraction float64) duration {
	return duration{uint64(float64(d.wall) * fraction), uint64(float64(d.shared) * fraction)}
}

// An interval lies between two readings of a clock.
type interval struct{ from, to duration }

func (i interval) length() duration { return i.to.minus(i.from) }

// A clock gives the duration since its process began.
type clock struct {
	wall func() uint64
	last duration
}

// advance moves on to a wall time, unless that has passed. It must be called whenever the number of sharers is about to change.
func (c *clock) advance(to uint64, sharers int) duration {
	if to > c.last.wall {
		if sharers > 0 {
			c.last.shared += (to - c.last.wall) / uint64(sharers)
		}
		c.last.wall = to
	}
	return c.last
}

// since returns the interval from a reading to a wall time, which other threads may have moved the clock past.
func (c *clock) since(from duration, to uint64, sharers int) interval {
	i := interval{from, c.advance(to, sharers)}
	if to = max(to, from.wall); to < i.to.wall {
		i.to = from.plus(i.length().times(float64(to-from.wall) / float64(i.length().wall)))
	}
	return i
}
