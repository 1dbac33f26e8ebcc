// Command overlay writes the build overlay that fits Go's runtime to life inside a C program. scripts/build-library runs it.
//
//	overlay GOROOT FOLDER
//
// It adds the files of _runtime to package runtime, and makes the edits that call them. Go's own files
// stay as they are: the changed copies go to the folder, with overlay.json for go build.
package main

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// tested has the versions of Go on which make test-all has passed with the overlay. Any other gets only signalEdit.
var tested = []string{"go1.26.8"}

//go:embed _runtime/*
var additions embed.FS

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: overlay GOROOT FOLDER")
	}
	source, files, chosen := filepath.Join(os.Args[1], "src", "runtime"), addedFiles(), edits
	if !slices.Contains(tested, runtime.Version()) {
		log.Printf("ferry: warning: %s is untested, so its runtime is not fitted; ferry info says what the library lacks", runtime.Version())
		files, chosen = map[string]string{}, []edit{signalEdit}
	}
	err := apply(chosen, os.DirFS(source), files)
	if err == nil {
		err = write(files, source, os.Args[2])
	}
	if err != nil {
		log.Fatalf("ferry: cannot fit the runtime of %s: %v; %s is known to work", runtime.Version(), err, tested[0])
	}
}

func addedFiles() map[string]string {
	files := map[string]string{}
	added, _ := additions.ReadDir("_runtime")
	for _, file := range added {
		text, _ := additions.ReadFile("_runtime/" + file.Name())
		files[file.Name()] = string(text)
	}
	return files
}

// apply puts the text of each file that it edits in files.
func apply(edits []edit, source fs.FS, files map[string]string) error {
	for _, e := range edits {
		if files[e.file] == "" {
			text, err := fs.ReadFile(source, e.file)
			if err != nil {
				return err
			}
			files[e.file] = string(text)
		}
		if count := strings.Count(files[e.file], e.old); count != 1 {
			return fmt.Errorf("%s has %q %d times, and not once", e.file, e.old, count)
		}
		files[e.file] = strings.Replace(files[e.file], e.old, e.new, 1)
	}
	return nil
}

func write(files map[string]string, source, folder string) error {
	replacements := map[string]string{}
	for name, text := range files {
		copied := filepath.Join(folder, filepath.Base(name))
		if err := os.WriteFile(copied, []byte(text), 0o600); err != nil {
			return err
		}
		replacements[filepath.Join(source, name)] = copied
	}
	text, _ := json.Marshal(map[string]any{"Replace": replacements})
	return os.WriteFile(filepath.Join(folder, "overlay.json"), text, 0o600)
}
