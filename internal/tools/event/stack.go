package event

// A Stack holds return addresses in the program, innermost first. Sites with equal stacks share one.
type Stack struct{ Returns []uintptr }

// Frames returns the lines of a stack, which may be nil.
func (l *Lines) Frames(s *Stack) (frames []Line) {
	if s != nil {
		for _, address := range s.Returns {
			frames = append(frames, l.Of(Place{Caller: address}))
		}
	}
	return frames
}
