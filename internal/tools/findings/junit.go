package findings

import (
	"encoding/xml"
	"fmt"
	"path/filepath"

	"github.com/ferry/ferry/internal/abi"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Suite   junitSuite
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`

	names map[string]int
}

type junitCase struct {
	Name    string       `xml:"name,attr"`
	Class   string       `xml:"classname,attr"`
	File    string       `xml:"file,attr,omitempty"`
	Line    int          `xml:"line,attr,omitempty"`
	Failure *junitResult `xml:"failure"`
	Error   *junitResult `xml:"error"`
	Skipped *junitResult `xml:"skipped"`
	Output  string       `xml:"system-out,omitempty"`
}

type junitResult struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// JUnit returns a suite with a case for each finding, and one for the run, so that a clean check shows too.
// The run's case has the coverage, and the trouble that the program has ended with, if any.
func (r *Report) JUnit(policy Policy, trouble error) ([]byte, error) {
	suite := junitSuite{Name: "ferry check", names: map[string]int{}}
	if r.Rank != nil {
		suite.Name += fmt.Sprint(" of rank ", *r.Rank)
	}
	for _, f := range r.errorsThenNotes() {
		c, text := suite.caseOf(f), f.Text(len(r.Processes) > 1)
		if policy.FailsOn(f) {
			c.Failure = &junitResult{abi.Printable(f.headline()), f.Kind, text}
			suite.Failures++
		} else {
			c.Output = text
		}
		suite.Cases = append(suite.Cases, c)
	}
	for _, f := range r.Suppressed {
		c := suite.caseOf(f)
		c.Skipped = &junitResult{Message: "suppressed"}
		suite.Cases, suite.Skipped = append(suite.Cases, c), suite.Skipped+1
	}
	run := junitCase{Name: "run", Class: suite.Name, Output: r.summary()}
	if verdict := policy.coverageVerdict(r); verdict != nil {
		run.Failure = &junitResult{Message: verdict.Error()}
		suite.Failures++
	} else if trouble != nil {
		run.Error = &junitResult{Message: trouble.Error()}
		suite.Errors++
	}
	suite.Cases = append(suite.Cases, run)
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", " ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, text), err
}

// caseOf gives a name that stays when lines move, and that no other case has: viewers keep one case of a name.
func (s *junitSuite) caseOf(f *Finding) junitCase {
	name := abi.Printable(fmt.Sprintf("%s: %s in %s", f.Kind, f.subject(), filepath.Base(f.At.File)))
	if s.names[name]++; s.names[name] > 1 {
		name += fmt.Sprintf(" (%d)", s.names[name])
	}
	return junitCase{Name: name, Class: s.Name, File: abi.Printable(f.At.File), Line: f.At.Line}
}
