// Package library finds ferry's libomptarget and makes programs load it.
package library

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Soname is the name by which programs from clang 22 ask for the library.
const Soname = "libomptarget.so.22.1"

var sonames = []string{Soname, "libomptarget.so.19.1"}

// Dir returns the folder that holds the library, which lies beside the running
// executable's own.
func Dir() (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(filepath.Dir(filepath.Dir(executable)), "lib")
	if _, err := os.Stat(filepath.Join(dir, Soname)); err != nil {
		return "", fmt.Errorf("the runtime library is missing (make builds it): %w", err)
	}
	return dir, nil
}

// Environment returns env with dir first in the dynamic loader's search path.
func Environment(dir string, env []string) ([]string, error) {
	if strings.ContainsAny(dir, ":;$") {
		return nil, fmt.Errorf("the dynamic loader cannot search %q, because its path holds ':', ';' or '$'", dir)
	}
	return prepend(env, "LD_LIBRARY_PATH", dir), nil
}

// prepend puts a value first in a variable that holds a list.
func prepend(env []string, name, value string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		others, found := strings.CutPrefix(variable, name+"=")
		if found && others != "" {
			value += ":" + others
		}
		return found
	})
	return append(env, name+"="+value)
}
