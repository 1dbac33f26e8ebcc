package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// starPUSides builds the graphs for the newest StarPU that is installed.
func starPUSides(scratch string) ([]side, error) {
	flags, err := exec.Command("pkg-config", "--cflags", "--libs", "starpu-1.4").Output()
	if err != nil {
		flags, err = exec.Command("pkg-config", "--cflags", "--libs", "starpu-1.3").Output()
	}
	if err != nil {
		return nil, fmt.Errorf("pkg-config finds neither 1.3 nor 1.4, which Debian has as libstarpu-dev: %w", err)
	}
	program := filepath.Join(scratch, "graphs")
	args := append([]string{"-O2", filepath.Join(scratch, "starpu", "graphs.c"), "-o", program}, strings.Fields(string(flags))...)
	if output, err := exec.Command("cc", args...).CombinedOutput(); err != nil {
		return nil, errors.Join(err, asError(output))
	}
	// It would otherwise leave its calibration in the user's home.
	return []side{{"StarPU", []string{program}, append(os.Environ(), "STARPU_HOME="+scratch, "STARPU_SILENT=1")}}, nil
}
