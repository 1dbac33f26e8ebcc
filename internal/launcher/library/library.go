// Package library finds ferry's libomptarget and makes programs load it.
package library

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Soname is the name of the library's file. The names by which other compilers' programs ask for it are links.
const Soname = "libomptarget.so.22.1"

// ownName is a name that only ferry's library has.
const ownName = "libferry-omptarget.so"

// Dir returns the folder that holds the library: one beside the running executable's, or else one
// in the user's cache. It builds the library there if need be, as go install cannot.
func Dir() (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	lib := filepath.Join(filepath.Dir(filepath.Dir(executable)), "lib")
	for _, dir := range []string{filepath.Join(lib, "ferry"), lib} {
		if holdsLibrary(dir) {
			return dir, nil
		}
	}
	dir, err := cached()
	if err != nil {
		return "", fmt.Errorf("the runtime library is not in %s, and cannot be built: %w", lib, err)
	}
	return dir, nil
}

func holdsLibrary(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ownName))
	return err == nil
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
