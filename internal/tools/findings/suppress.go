package findings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Suppressions holds what a project does not want reported: the rules of its files, and of --ignore.
type Suppressions struct {
	rules   []*rule
	byText  map[string]*rule // finds a rule that was written from a run without trying all
	used    map[*rule]bool
	ignored []*rule
}

// Parse adds the rules of a suppression file.
func (s *Suppressions) Parse(path, text string) error {
	rules, err := parseRules(path, text)
	if s.byText == nil {
		s.byText, s.used = map[string]*rule{}, map[*rule]bool{}
	}
	for _, r := range rules {
		if text := r.String(); s.byText[text] == nil {
			s.byText[text], s.rules = r, append(s.rules, r)
		}
	}
	return err
}

// Ignore adds a rule that is a kind, "notes", or FILE:LINE.
func (s *Suppressions) Ignore(text string) error {
	colon := strings.LastIndex(text, ":")
	line, err := strconv.Atoi(strings.TrimSpace(text[colon+1:]))
	switch kind := usualSpelling(text); {
	case kind == "notes":
		s.ignored = append(s.ignored, &rule{onlyNotes: true})
	case Repairs[kind] != "":
		s.ignored = append(s.ignored, &rule{kind: pattern{kind}})
	case colon < 1 || err != nil || line < 1:
		return fmt.Errorf("%q is neither FILE:LINE, nor notes, nor one of %s", text, allKinds())
	default:
		s.ignored = append(s.ignored, &rule{file: pattern{strings.TrimSpace(text[:colon])}, line: line})
	}
	return nil
}

func (s *Suppressions) match(f *Finding) *rule {
	if len(s.rules) > 0 {
		if r := s.byText[ruleFor(f).String()]; r != nil {
			return r
		}
	}
	for _, rules := range [][]*rule{s.rules, s.ignored} {
		if i := slices.IndexFunc(rules, func(r *rule) bool { return r.matches(f) }); i >= 0 {
			return rules[i]
		}
	}
	return nil
}

// Silences reports whether a rule matches a finding.
func (s *Suppressions) Silences(f *Finding) bool { return s.match(f) != nil }

// use is Silences, and notes that the rule is needed.
func (s *Suppressions) use(f *Finding) bool {
	r := s.match(f)
	if r != nil && r.origin != "" {
		s.used[r] = true
	}
	return r != nil
}

// Apply moves the findings that match to r.Suppressed, with the consequences for their own variable, and lists the rules that nothing has matched.
func (s *Suppressions) Apply(r *Report) {
	silenced := map[string]bool{}
	for _, f := range r.Suppressed { // by the runs that have written the report
		s.use(f)
		silenced[f.identity()] = true
	}
	kept := []*Finding{}
	for _, f := range r.Findings {
		if !s.use(f) {
			f.Consequences = slices.DeleteFunc(f.Consequences, s.use)
			kept = append(kept, f)
			continue
		}
		for _, part := range byVariable([]*Finding{f}) {
			if !s.use(part) {
				part.Consequences = slices.DeleteFunc(part.Consequences, s.use)
				kept = append(kept, part)
			} else if !silenced[part.identity()] {
				r.Suppressed = append(r.Suppressed, part)
			}
		}
	}
	r.Findings = kept
	r.UnusedRules = nil
	for _, rule := range s.rules {
		if !s.used[rule] {
			r.UnusedRules = append(r.UnusedRules, rule.origin)
		}
	}
}

// byVariable splits each finding into one for each variable among its consequences. A group holds
// the variables that one directive would repair, and a rule for one of them must not hide a new one.
func byVariable(list []*Finding) (parts []*Finding) {
	for _, f := range list {
		first := new(*f)
		first.Consequences, parts = nil, append(parts, first)
		heads := map[string]*Finding{f.Variable: first, "": first}
		for _, c := range f.Consequences {
			if head := heads[c.Variable]; head != nil {
				head.Consequences = append(head.Consequences, c)
			} else {
				heads[c.Variable] = new(*c)
				parts = append(parts, heads[c.Variable])
			}
		}
	}
	return parts
}
