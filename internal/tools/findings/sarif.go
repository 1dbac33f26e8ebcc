package findings

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/tools/event"
)

// An object is one of SARIF's. Each is made in one place, and none is read.
type object = map[string]any

const sarifSchema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

// sarifRoot is the name by which files under the root folder are given.
const sarifRoot = "SRCROOT"

type sarifWriter struct {
	root           string
	namesProcesses bool
	fingerprints   map[[sha256.Size]byte]int
}

// SARIF returns a log of SARIF 2.1.0, with the trouble that the program has ended with, if any.
// It leaves out suppressed findings, which some viewers would show. Files under the root folder get relative paths.
func (r *Report) SARIF(version, root string, trouble error) ([]byte, error) {
	w := sarifWriter{root, len(r.Processes) > 1, map[[sha256.Size]byte]int{}}
	rules, results, kinds := []object{}, []object{}, []string(nil)
	for _, f := range r.errorsThenNotes() {
		if !slices.Contains(kinds, f.Kind) {
			kinds = append(kinds, f.Kind)
			rules = append(rules, object{"id": f.Kind, "shortDescription": sarifMessage("Offload mapping: " + f.Kind), "help": sarifMessage(Repairs[f.Kind])})
		}
		results = append(results, w.result(f))
	}
	var notifications []object
	for line := range strings.Lines(r.summary()) {
		notifications = append(notifications, object{"level": "note", "message": sarifMessage(strings.TrimSpace(line))})
	}
	if trouble != nil {
		notifications = append(notifications, object{"level": "error", "message": sarifMessage(strings.ReplaceAll(trouble.Error(), "\n", " "))})
	}
	text, err := json.MarshalIndent(object{"$schema": sarifSchema, "version": "2.1.0", "runs": []object{{
		"tool":               object{"driver": object{"name": "ferry check", "version": version, "informationUri": "https://github.com/ferry/ferry", "rules": rules}},
		"originalUriBaseIds": object{sarifRoot: object{"uri": fileURI(strings.TrimSuffix(root, "/") + "/")}},
		"invocations":        []object{{"executionSuccessful": len(r.Processes) > 0 || !r.RanNoRegion(), "toolExecutionNotifications": notifications}},
		"results":            results,
		"properties":         object{"coverage": r.Coverage, "suppressed": len(r.Suppressed)},
	}}}, "", " ")
	return append(text, '\n'), err
}

func (w *sarifWriter) result(f *Finding) object {
	message := f.description() + "."
	if w.namesProcesses && len(f.Processes) > 0 {
		message += " In " + someOf(f.Processes) + "."
	}
	stacks, related := []object{}, []object{}
	for _, stack := range f.stacks() {
		var frames []object
		for _, frame := range stack.frames {
			frames = append(frames, object{"location": w.location(f, frame)})
		}
		stacks = append(stacks, object{"message": sarifMessage(stack.title), "frames": frames})
	}
	relate := func(at event.Line, text string) {
		location := w.location(f, at)
		location["id"], location["message"] = len(related), sarifMessage(text)
		related = append(related, location)
	}
	if len(f.Access) > 0 {
		relate(f.Access[0], "the statement")
	}
	for _, step := range f.History {
		relate(step.At, step.At.What+": "+step.What)
	}
	for _, c := range f.Consequences {
		relate(c.At, "as a consequence, "+c.Kind+": "+c.description())
	}
	return object{
		"ruleId": f.Kind, "level": f.severity(), "message": sarifMessage(message + " Repair: " + f.Repair + "."), "occurrenceCount": max(f.Count, 1),
		"locations": []object{w.location(f, f.At)}, "stacks": stacks, "relatedLocations": related,
		"partialFingerprints": object{"ferryRule/v1": w.fingerprint(f)},
	}
}

// fingerprint lets a viewer follow a finding when lines move.
func (w *sarifWriter) fingerprint(f *Finding) string {
	sum := sha256.Sum256([]byte(ruleFor(f).String()))
	w.fingerprints[sum]++
	return fmt.Sprintf("%x:%d", sum[:8], w.fingerprints[sum])
}

func (w *sarifWriter) location(f *Finding, at event.Line) object {
	path := f.fullPath(at.File)
	artifact := object{"uri": (&url.URL{Path: path}).String()}
	if relative, err := filepath.Rel(w.root, path); err == nil && filepath.IsLocal(relative) {
		artifact = object{"uri": (&url.URL{Path: relative}).String(), "uriBaseId": sarifRoot}
	} else if filepath.IsAbs(path) {
		artifact = object{"uri": fileURI(path)}
	}
	physical := object{"artifactLocation": artifact}
	if at.Line > 0 {
		physical["region"] = object{"startLine": at.Line}
	}
	location := object{"physicalLocation": physical}
	if at.Function != "" {
		location["logicalLocations"] = []object{{"fullyQualifiedName": at.Function, "kind": "function"}}
	}
	return location
}

// fullPath completes a directive's path, which is relative to where the compiler ran, from the debugging information in the stacks.
func (f *Finding) fullPath(path string) string {
	if !filepath.IsAbs(path) {
		for _, frame := range slices.Concat(f.Stack, f.Access, f.MappedBy) {
			if filepath.IsAbs(frame.File) && isSameFile(frame.File, path) {
				return filepath.Clean(frame.File)
			}
		}
	}
	return filepath.Clean(path)
}

func fileURI(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// Braces would be placeholders (SARIF 2.1.0, section 3.11.5), and a[0](1) a link (3.11.6).
var sarifEscapes = strings.NewReplacer("{", "{{", "}", "}}", "](", `\](`)

func sarifMessage(text string) object {
	return object{"text": sarifEscapes.Replace(abi.Printable(text))}
}
