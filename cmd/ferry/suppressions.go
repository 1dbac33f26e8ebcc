package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/tools/report/stored"
)

func readSuppressions(path string, into *findings.Suppressions) error {
	text, err := os.ReadFile(path)
	if err == nil {
		text, err = stored.AsUTF8(text)
	}
	if err != nil {
		return err
	}
	return into.Parse(path, string(text))
}

// rulesToAdd returns what a file lacks, which need not exist, and may be a terminal or a pipe.
func rulesToAdd(path string, list []*findings.Finding) (_ string, err error) {
	var text []byte
	if isRegularFile(path) {
		if text, err = os.ReadFile(path); err != nil {
			return "", err
		} else if bytes.IndexByte(text, 0) >= 0 {
			return "", fmt.Errorf("%s is not text in UTF-8, so no rule can be added to it", path)
		} else if text, err = stored.AsUTF8(text); err != nil {
			return "", err
		}
	}
	return findings.RulesToAdd(path, string(text), list)
}

// addSuppressions only appends, so the file's own rules and comments stay, and ranks or tests may share it.
func addSuppressions(path string, list []*findings.Finding) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX) // where there are no locks, a rule may be written twice
	text, err := rulesToAdd(path, list)
	if err == nil {
		_, err = file.WriteString(text)
	}
	return errors.Join(err, file.Close())
}
