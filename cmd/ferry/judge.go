package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/launcher/library"
	"github.com/ferry/ferry/internal/launcher/mpi"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

// A judge holds what ferry check and ferry report do with findings: which are silenced, which fail, and where they go.
type judge struct {
	ignore, suppressionFiles, failOn []string
	newSuppressions, sarif, junit    string
	exitCode                         int

	suppressions findings.Suppressions
	policy       findings.Policy
}

const usualExitCode = 1

func (j *judge) addFlags(command *cobra.Command) {
	f := command.Flags()
	f.StringSliceVar(&j.ignore, "ignore", nil, "silence a kind of finding, a FILE:LINE, or notes")
	f.StringArrayVar(&j.suppressionFiles, "suppressions", nil, "silence the findings that the rules in this `file` match")
	f.StringVar(&j.newSuppressions, "write-suppressions", "", "add a rule for each finding to this `file`")
	f.StringSliceVar(&j.failOn, "fail-on", nil, "`what` fails the check: errors (the default), notes, a kind, or none; and no-offload, skipped")
	f.IntVar(&j.exitCode, "error-exitcode", usualExitCode, "the exit `status` of a check that fails")
	f.StringVar(&j.sarif, "sarif", "", "write the findings to this `file` as SARIF")
	f.StringVar(&j.junit, "junit", "", "write the findings to this `file` as JUnit XML")
}

// isAsked reports whether any of the flags changes anything.
func (j *judge) isAsked() bool {
	return len(j.ignore)+len(j.suppressionFiles)+len(j.failOn) > 0 || j.newSuppressions+j.sarif+j.junit != "" || j.exitCode != usualExitCode
}

// prepare reads and checks the flags. The rank, if any, goes into the names of the reports, of which json is another.
func (j *judge) prepare(rank *int, json string) (err error) {
	if j.exitCode < 1 || j.exitCode > 255 {
		return fmt.Errorf("--error-exitcode %d is not from 1 to 255; to let findings pass, use --fail-on none", j.exitCode)
	}
	if j.policy, err = findings.ParsePolicy(j.failOn); err != nil {
		return fmt.Errorf("--fail-on: %w", err)
	}
	for _, path := range []*string{&j.sarif, &j.junit} {
		if *path == "" {
			continue
		}
		if *path = mpi.FileOf(*path, rank); isStoredReport(*path) { // as after ferry report --sarif run.*.json
			return fmt.Errorf("%s holds a JSON report, which --sarif or --junit would overwrite", *path)
		} else if err := checkWritable(*path); err != nil {
			return err
		}
	}
	if err := checkDistinct([]string{json, j.sarif, j.junit}, append([]string{j.newSuppressions}, j.suppressionFiles...)); err != nil {
		return err
	}
	return j.prepareSuppressions()
}

func (j *judge) prepareSuppressions() error {
	for _, rule := range j.ignore {
		if err := j.suppressions.Ignore(rule); err != nil {
			return fmt.Errorf("--ignore: %w", err)
		}
	}
	if j.newSuppressions != "" { // first, so that one new file can be read too
		if err := addSuppressions(j.newSuppressions, nil); err != nil {
			return fmt.Errorf("--write-suppressions: %w", err)
		}
	}
	for _, path := range j.suppressionFiles {
		if err := readSuppressions(path, &j.suppressions); err != nil {
			return fmt.Errorf("--suppressions: %w", err)
		}
	}
	return nil
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isStoredReport(path string) bool {
	if !isRegularFile(path) {
		return false
	}
	_, err := stored.Open(path)
	return err == nil
}

// checkDistinct refuses outputs that would overwrite each other, or a file that is to be kept.
func checkDistinct(outputs, kept []string) error {
	taken := map[string]bool{}
	for i, path := range append(kept, outputs...) {
		absolute, err := filepath.Abs(path)
		if err != nil || path == "" || filepath.Dir(absolute) == "/dev" {
			continue
		}
		if taken[absolute] && i >= len(kept) {
			return fmt.Errorf("two options name %s, and one would overwrite it", path)
		}
		taken[absolute] = true
	}
	return nil
}

// deservesAStop holds for an error, and for a note that fails the check, unless it is silenced.
func (j *judge) deservesAStop(f *findings.Finding) bool {
	return (!f.IsNote || j.policy.FailsOn(f)) && !j.suppressions.Silences(f)
}

// conclude writes the files for a report that has been through the suppressions, and returns an error if it fails the check.
// The files mention the trouble that the program has ended with, if any.
func (j *judge) conclude(report *findings.Report, trouble error) error {
	var errs []error
	if j.newSuppressions != "" {
		errs = append(errs, addSuppressions(j.newSuppressions, report.Findings))
	}
	if j.sarif != "" {
		errs = append(errs, j.writeSARIF(report, trouble))
	}
	if j.junit != "" {
		text, err := report.JUnit(j.policy, trouble)
		errs = append(errs, err, os.WriteFile(j.junit, text, 0o666))
	}
	if verdict := j.policy.Verdict(report); verdict != nil {
		errs = append(errs, &exitError{j.exitCode, verdict})
	}
	return errors.Join(errs...)
}

func (j *judge) writeSARIF(report *findings.Report, trouble error) error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	text, err := report.SARIF(library.Version(), root, trouble)
	return errors.Join(err, os.WriteFile(j.sarif, text, 0o666))
}
