package findings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/abi"
)

// The first line of a suppression file has its name and its version.
const (
	fileName    = "ferry suppressions"
	fileVersion = 1
	fileHeader  = fileName + " 1"
)

var (
	lineEnd = regexp.MustCompile(`\r\n?|\n`)
	comment = regexp.MustCompile(`(^|[\s\pZ])#.*`)
)

// parseRules reads a suppression file. Files may be joined, so the header may come again.
func parseRules(path, text string) ([]*rule, error) {
	var p ruleParser
	for i, line := range lineEnd.Split(text, -1) {
		origin := abi.Printable(fmt.Sprint(path, ":", i+1))
		if err := p.parseLine(strings.TrimSpace(line), origin); err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
	}
	return p.rules, nil
}

type ruleParser struct {
	rules     []*rule
	hasHeader bool
}

func (p *ruleParser) parseLine(line, origin string) error {
	bare := strings.ToLower(strings.Join(strings.Fields(comment.ReplaceAllString(line, "")), " "))
	version, isHeader := strings.CutPrefix(bare, fileName+" ")
	switch {
	case bare == "":
		return nil
	case isHeader && version != strconv.Itoa(fileVersion):
		return fmt.Errorf("the file has version %q of its format, and this release of ferry reads up to %d", version, fileVersion)
	case isHeader:
		p.hasHeader = true
		return nil
	case !p.hasHeader:
		return fmt.Errorf("a suppression file starts with the line %q, not with %.40q", fileHeader, line)
	case !strings.Contains(bare, ":"):
		return fmt.Errorf("expected a line such as \"error: leak\" or \"variable: a\", not %.40q", line)
	}
	key, text, _ := strings.Cut(line, ":")
	value, err := parsePattern(strings.TrimSpace(text))
	if err != nil {
		return err
	}
	if key = usualSpelling(key); key == "error" || key == "note" {
		return p.startRule(value, key == "note", origin)
	} else if p.rules == nil {
		return fmt.Errorf("a rule starts with error: KIND or note: KIND, not with %q", key)
	}
	return p.rules[len(p.rules)-1].set(key, value)
}

func (p *ruleParser) startRule(kind pattern, onlyNotes bool, origin string) error {
	name := usualSpelling(strings.Join(kind, "*"))
	if name != "*" && Repairs[name] == "" {
		return fmt.Errorf("%q is neither * nor one of %s", name, allKinds())
	}
	p.rules = append(p.rules, &rule{kind: strings.Split(name, "*"), onlyNotes: onlyNotes, origin: origin})
	return nil
}

func (r *rule) set(key string, value pattern) (err error) {
	switch {
	case key == "variable" && r.variable != nil, key == "file" && r.file != nil, key == "line" && r.line != 0:
		return fmt.Errorf("the rule has a %s already: start another with error: KIND", key)
	case key == "variable":
		r.variable = value
	case key == "file":
		r.file = value
		r.file[0] = strings.TrimPrefix(r.file[0], "./")
	case key == "line":
		text := strings.Join(value, "*")
		if r.line, err = strconv.Atoi(text); err != nil || r.line < 1 {
			return fmt.Errorf("%q is not the number of a line", text)
		}
	case key == "function":
		r.functions = append(r.functions, value)
	case key == "mapped-by":
		r.mappers = append(r.mappers, value)
	default:
		return fmt.Errorf("%q is not one of error, note, variable, file, line, function and mapped-by", key)
	}
	return nil
}

// parsePattern takes a quoted value as it is. In any other, * is a wildcard.
func parsePattern(text string) (pattern, error) {
	if !strings.HasPrefix(text, `"`) {
		if text = strings.TrimSpace(comment.ReplaceAllString(text, "")); text == "" {
			return nil, errors.New("there is no value after the colon")
		}
		return strings.Split(text, "*"), nil
	}
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil || strings.TrimSpace(comment.ReplaceAllString(text[len(quoted):], "")) != "" {
		return nil, fmt.Errorf("%q is not one quoted value, with the escapes of C", text)
	}
	literal, err := strconv.Unquote(quoted)
	return pattern{literal}, err
}

func (p pattern) String() string {
	text := strings.Join(p, "*")
	if len(p) == 1 && (text == "" || strings.ContainsAny(text, `*#"`) || strings.TrimSpace(abi.Printable(text)) != text) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// String returns the rule's lines in a file. Equal rules have equal ones.
func (r *rule) String() string {
	var text strings.Builder
	lines := func(key string, values ...pattern) {
		for _, value := range values {
			if value != nil {
				fmt.Fprintf(&text, "%s: %s\n", key, value)
			}
		}
	}
	lines(severityOf(r.onlyNotes), r.kind)
	lines("  variable", r.variable)
	lines("  file", r.file)
	if r.line != 0 {
		fmt.Fprintf(&text, "  line: %d\n", r.line)
	}
	lines("  function", r.functions...)
	lines("  mapped-by", r.mappers...)
	return text.String()
}

// RulesToAdd returns what must follow a suppression file's text, which may be empty, for it to suppress these findings.
func RulesToAdd(path, text string, list []*Finding) (string, error) {
	var known Suppressions
	if err := known.Parse(path, text); err != nil {
		return "", err
	}
	var p page
	if text != "" && !strings.HasSuffix(text, "\n") {
		p.line("")
	}
	if !hasHeader(text) {
		p.line(fileHeader)
	}
	added := map[string]bool{}
	for _, f := range byVariable(list) {
		if rule := ruleFor(f).String(); !added[rule] && known.match(f) == nil {
			added[rule] = true
			p.line("")
			p.line("# Line %d: %s", f.At.Line, f.Message)
			p.WriteString(rule)
		}
	}
	return p.String(), nil
}

// hasHeader holds for a valid file that has more than comments.
func hasHeader(text string) bool {
	return strings.TrimSpace(comment.ReplaceAllString(lineEnd.ReplaceAllString(text, "\n"), "")) != ""
}
