package library

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
)

// Version returns the version of the running executable's module.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "v0.0.0-unknown"
}

func cached() (string, error) {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Sum == "" {
		return "", errors.New("this executable comes from a checkout, where make builds the library")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "ferry", info.Main.Version)
	if holdsLibrary(dir) {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "ferry: building the runtime library in %s; this takes a minute or two, once\n", dir)
	return dir, build(info.Main.Path+"@"+info.Main.Version, dir)
}

func build(module, dir string) error {
	compiler, err := goCommand("env", "CC")
	if err != nil {
		return err
	}
	name, _, _ := strings.Cut(strings.TrimSpace(string(compiler)), " ")
	if _, err := exec.LookPath(name); err != nil {
		return fmt.Errorf("there is no C compiler %q: install gcc, or set CC", name)
	}
	var source struct{ Dir string }
	text, err := goCommand("mod", "download", "-json", module)
	if err = cmp.Or(err, json.Unmarshal(text, &source), os.MkdirAll(filepath.Dir(dir), 0o750)); err != nil {
		return err
	}
	// Several ranks may build at once, and none must see half a library.
	scratch, err := os.MkdirTemp(filepath.Dir(dir), "building")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	command := exec.Command("sh", filepath.Join(source.Dir, "scripts", "build-library"), scratch)
	command.Env = append(os.Environ(), "GOWORK=off")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: it needs LLVM's libomp.so.5 and the C library's headers:\n%s", err, output)
	}
	if err := os.Rename(scratch, dir); !holdsLibrary(dir) {
		return err
	}
	return nil
}

func goCommand(args ...string) ([]byte, error) {
	var problems strings.Builder
	command := exec.Command("go", args...)
	command.Dir, command.Stderr = "/", &problems // outside the user's own modules
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w: %s%s", strings.Join(args, " "), err, output, &problems)
	}
	return output, nil
}
