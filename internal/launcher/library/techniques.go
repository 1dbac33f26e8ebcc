package library

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Techniques has the library in dir try each thing that it counts on, and returns a line about each.
func Techniques(dir string) string {
	// If the library does not answer, the shell goes on to fail.
	command := exec.Command("/bin/sh", "-c", "exit 1")
	env, err := Environment(dir, slices.DeleteFunc(os.Environ(), func(variable string) bool { return !strings.HasPrefix(variable, "LD_LIBRARY_PATH=") }))
	var lines []byte
	if err == nil {
		command.Env = append(preloading(env), "_FERRY_LIST_TECHNIQUES=1")
		lines, err = command.CombinedOutput()
	}
	if err != nil {
		return fmt.Sprintf("  unknown, as the library does not answer: %v\n%s", err, lines)
	}
	return string(lines)
}
