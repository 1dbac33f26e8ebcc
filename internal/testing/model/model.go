// Package model is OpenMP's device data environment, written from the specification
// (5.2, sections 5.8.3, 5.8.8 and 5.9) for tests to compare ferry with. It shares no code with ferry.
//
// The host has an array of words. The first DataWords are data. The rest are nodes of two
// words: a value, and a pointer to the node's own PointeeWords of the data.
package model

import "slices"

// The shape of the host's array.
const (
	Nodes        = 4
	PointeeWords = 3
	DataWords    = 24
	Words        = DataWords + 2*Nodes
)

// Unknown is the value of a word that OpenMP leaves undefined.
const Unknown = -1

// IsPointer reports whether a word is a node's pointer.
func IsPointer(word int) bool { return word >= DataWords && word%2 == 1 }

// Pointee returns the first word that a pointer points at.
func Pointee(pointer int) int { return (pointer - DataWords) / 2 * 4 }

// An Item is a section of words in a clause.
type Item struct {
	First, Len               int
	To, From, Always, Delete bool
	Deep                     bool // it is of nodes, and a mapper maps their pointees too
}

// Kind is a directive, or a write by the host.
type Kind int

// The kinds.
const (
	Enter Kind = iota
	Exit
	Update
	Target // its kernel adds one to each of its items' words that is no pointer
	Write
)

// A Step is one thing that the program does.
type Step struct {
	Kind  Kind
	Items []Item
	// Follows lists the pointers through which a kernel also adds one to their first word. Apply sets it.
	Follows []int
}

// A Mapping is corresponding storage on the device.
type Mapping struct {
	First, Count int
	Device       []int
	// Attached holds, by pointer, the mapping that it was attached to. A nil one is unspecified.
	Attached map[int]*Mapping
}

// A State is both sides' memory.
type State struct {
	Host     [Words]int
	Mappings []*Mapping
	writes   int
}

// At returns the mapping of a word, or nil.
func (s *State) At(word int) *Mapping {
	for _, m := range s.Mappings {
		if m.First <= word && word < m.First+len(m.Device) {
			return m
		}
	}
	return nil
}

// presence reports whether an item lies within one mapping, and whether it touches any.
func (s *State) presence(it Item) (whole, touches bool) {
	for word := it.First; word < it.First+it.Len; word++ {
		touches = touches || s.At(word) != nil
	}
	return s.At(it.First) != nil && s.At(it.First) == s.At(it.First+it.Len-1), touches
}

// expand adds what the mapper maps.
func expand(items []Item) (all []Item) {
	for _, it := range items {
		all = append(all, it)
		for pointer := it.First + 1; it.Deep && pointer < it.First+it.Len; pointer += 2 {
			pointee := it
			pointee.First, pointee.Len, pointee.Deep = Pointee(pointer), PointeeWords, false
			all = append(all, pointee)
		}
	}
	return all
}

// IsPartial reports whether one of a step's items is mapped only in part. A program must not map such an item.
func (s *State) IsPartial(step *Step) bool {
	return step.Kind != Write && slices.ContainsFunc(expand(step.Items), func(it Item) bool {
		whole, touches := s.presence(it)
		return touches && !whole
	})
}

// Apply carries out a step that is not partial.
func (s *State) Apply(step *Step) {
	items := expand(step.Items)
	switch step.Follows = nil; step.Kind {
	case Enter:
		s.enter(items)
	case Exit:
		s.exit(items)
	case Target:
		s.enter(items)
		s.run(step)
		s.exit(items)
	case Update:
		for _, it := range items {
			s.move(it, it.To)
		}
	case Write:
		s.writes += 100
		for _, word := range Values(step.Items) {
			s.Host[word] = s.writes + word
		}
	}
}

// Values returns the items' words that are no pointers.
func Values(items []Item) (words []int) {
	for _, it := range items {
		for word := it.First; word < it.First+it.Len; word++ {
			if !IsPointer(word) {
				words = append(words, word)
			}
		}
	}
	return words
}

func (s *State) move(it Item, toDevice bool) {
	for _, word := range Values([]Item{it}) {
		switch m := s.At(word); {
		case m == nil:
		case toDevice:
			m.Device[word-m.First] = s.Host[word]
		default:
			s.Host[word] = m.Device[word-m.First]
		}
	}
}

func (s *State) enter(items []Item) {
	counted, isNew := map[*Mapping]bool{}, map[*Mapping]bool{}
	for _, it := range items {
		if s.At(it.First) == nil {
			s.Mappings = append(s.Mappings, &Mapping{First: it.First, Device: slices.Repeat([]int{Unknown}, it.Len), Attached: map[int]*Mapping{}})
			isNew[s.At(it.First)] = true
		}
		m := s.At(it.First)
		if !counted[m] {
			m.Count, counted[m] = m.Count+1, true
		}
		if it.To && (isNew[m] || it.Always) {
			s.move(it, true)
		}
	}
	for _, it := range items {
		for pointer := it.First + 1; it.Deep && pointer < it.First+it.Len; pointer += 2 {
			if holder, pointee := s.At(pointer), s.At(Pointee(pointer)); isNew[holder] || isNew[pointee] {
				holder.Attached[pointer] = pointee
			} else if holder.Attached[pointer] != pointee {
				holder.Attached[pointer] = nil
			}
		}
	}
}

func (s *State) run(step *Step) {
	words := Values(step.Items)
	for _, it := range step.Items {
		for pointer := it.First + 1; it.Deep && pointer < it.First+it.Len; pointer += 2 {
			if s.At(pointer).Attached[pointer] == s.At(Pointee(pointer)) {
				words, step.Follows = append(words, Pointee(pointer)), append(step.Follows, pointer)
			}
		}
	}
	for _, word := range words {
		if m := s.At(word); m.Device[word-m.First] != Unknown {
			m.Device[word-m.First]++
		}
	}
}

func (s *State) exit(items []Item) {
	counted := map[*Mapping]bool{}
	for _, it := range items {
		switch m := s.At(it.First); {
		case m == nil:
		case it.Delete:
			m.Count, counted[m] = 0, true
		case !counted[m]:
			m.Count, counted[m] = m.Count-1, true
		}
	}
	for _, it := range items {
		if m := s.At(it.First); m != nil && it.From && (m.Count == 0 || it.Always) {
			s.move(it, false)
		}
	}
	s.Mappings = slices.DeleteFunc(s.Mappings, func(m *Mapping) bool { return m.Count == 0 })
}

// Draw returns a random step, whose items do not overlap. below(n) returns a number from 0 to n-1.
func (s *State) Draw(below func(n int) int) *Step {
	step, coin := &Step{Kind: Kind(below(5))}, func(odds int) bool { return below(odds) == odds-1 }
	for range 1 + below(3) {
		it := Item{First: below(DataWords)}
		it.Len = 1 + below(min(DataWords-it.First, 6))
		if coin(3) {
			it.First = DataWords + 2*below(Nodes)
			it.Len = 2 + 2*below((Words-it.First)/2)
		}
		if len(s.Mappings) > 0 && coin(2) {
			m := s.Mappings[below(len(s.Mappings))]
			it.First, it.Len = m.First, len(m.Device)
		}
		isNodes := it.First >= DataWords
		it.Deep, it.Always = isNodes && coin(2), coin(5)
		switch step.Kind {
		case Enter, Target: // a node's pointer must be defined on the device, or a copy back would spoil the host's
			it.To, it.From = isNodes || !coin(4), step.Kind == Target && !coin(3)
		case Exit:
			it.Delete = coin(5)
			it.From = !it.Delete && !coin(3)
		case Update:
			it.To, it.Always = coin(2), false
			it.From = !it.To
		}
		if all := expand(append(step.Items, it)); !overlap(all) {
			step.Items = append(step.Items, it)
		}
	}
	return step
}

func overlap(items []Item) bool {
	words := Values(items)
	slices.Sort(words)
	return len(slices.Compact(words)) < len(Values(items))
}
