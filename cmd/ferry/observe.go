package main

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/launcher/child"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

var errNoReport = errors.New("there is no report, because the program never loaded ferry, or was ended before it had used a device")

// observe runs a program, whose processes each leave a report in a folder. It returns their sum, or nil, and how the program ended.
func observe[R any, P mergeable[R]](l *launch, args []string, variable string, header stored.Header) (P, error) {
	folder, err := newReportFolder()
	if err != nil {
		return nil, err
	}
	defer folder.remove()
	program, err := l.hold(args, variable+"="+folder.path)
	if err != nil {
		return nil, err
	}
	outcome := runToEnd(program, args[0])
	paths, err := folder.reports()
	if len(paths) == 0 {
		return nil, errors.Join(err, outcome, errNoReport)
	}
	sum, _, err := merge[R, P](paths, header)
	return sum, errors.Join(outcome, err)
}

// hold prepares a program to run on ferry, with one more variable.
func (l *launch) hold(args []string, variable string) (*child.Program, error) {
	path, err := findProgram(args[0])
	if err != nil {
		return nil, err
	}
	l.env = append(l.env, variable)
	env, _, err := l.onFerry(path)
	if err != nil {
		return nil, err
	}
	program, err := child.Hold(path, args, env, false)
	if err != nil {
		return nil, cannotRun(args[0], err)
	}
	return program, nil
}

// A reportFolder takes files from the program's processes, whichever user they become, and from no others.
// Anyone may write in it, but only the program's environment has its name: its parent cannot be listed.
type reportFolder struct{ path string }

func newReportFolder() (reportFolder, error) {
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return reportFolder{}, err
	}
	parent, err := os.MkdirTemp(temporary, "ferry")
	if err != nil {
		return reportFolder{}, err
	}
	f := reportFolder{filepath.Join(parent, rand.Text())}
	if err := os.Mkdir(f.path, 0o700); err != nil {
		f.remove()
		return reportFolder{}, err
	}
	_, _ = os.Chmod(f.path, 0o733), os.Chmod(parent, 0o711) // some file systems have no modes
	return f, nil
}

func (f reportFolder) remove() { _ = os.RemoveAll(filepath.Dir(f.path)) }

func (f reportFolder) reports() (paths []string, _ error) {
	entries, err := os.ReadDir(f.path)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(f.path, entry.Name()))
		}
	}
	return paths, err
}
