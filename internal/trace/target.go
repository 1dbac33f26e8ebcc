//go:build linux && amd64

package trace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A target is a process, with the files in which its runtime lies.
type target struct {
	pid, innerPID int
	namespace     unix.Stat_t
	runtime       string

	points      []points // of ferry
	library     string   // LLVM's
	libraryBase uint64   // if it is loaded
}

func findTarget(o Options) (*target, error) {
	t, dir := &target{pid: o.PID, innerPID: o.PID}, fmt.Sprint("/proc/", o.PID)
	status, err := os.ReadFile(dir + "/status")
	if err != nil {
		return nil, fmt.Errorf("there is no process %d", o.PID)
	}
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); fields[0] == "NStgid:" {
			t.innerPID, _ = strconv.Atoi(fields[len(fields)-1])
		}
	}
	bases := map[string]uint64{}
	if err = unix.Stat(dir+"/ns/pid", &t.namespace); err == nil && o.Files == nil {
		o.Files, err = loadedFiles(dir, bases)
	}
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w: it may not look into process %d. Use sudo, or give it CAP_SYS_PTRACE", ErrRefused, o.PID)
	} else if err != nil {
		return nil, fmt.Errorf("look into process %d: %w", o.PID, err)
	}
	for _, path := range o.Files {
		if p, found := findPoints(path); found {
			t.points = append(t.points, p)
		} else if isLibrary(path) {
			t.library, t.libraryBase = path, bases[path]
		}
	}
	switch {
	case t.points != nil && o.Runtime != LLVM:
		t.runtime = Ferry
	case t.library != "" && o.Runtime != Ferry:
		t.runtime = LLVM
	default:
		wanted := map[string]string{"": "offload runtime", Ferry: "ferry", LLVM: "libomptarget of LLVM's"}
		return nil, fmt.Errorf("process %d has no %s", o.PID, wanted[o.Runtime])
	}
	return t, nil
}

func isLibrary(path string) bool { return strings.HasPrefix(filepath.Base(path), "libomptarget.so") }

// loadedFiles returns paths that lead to the process's files even from outside its container.
func loadedFiles(dir string, bases map[string]uint64) ([]string, error) {
	files := []string{dir + "/exe"}
	maps, err := os.ReadFile(dir + "/maps")
	for line := range strings.Lines(string(maps)) {
		_, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "/")
		if strings.HasSuffix(path, " (deleted)") && isLibrary(path) {
			return nil, fmt.Errorf("/%s has been replaced since the process loaded it", strings.TrimSuffix(path, " (deleted)"))
		}
		if path = dir + "/root/" + path; isLibrary(path) && !slices.Contains(files, path) {
			first, _, _ := strings.Cut(line, "-")
			files = append(files, path)
			bases[path], _ = strconv.ParseUint(first, 16, 64)
		}
	}
	return files, err
}
