//go:build linux && amd64 && cgo

package host

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/ferry/ferry/devices/host/internal/controls"
	"github.com/ferry/ferry/devices/host/internal/kernelrt"
)

// A privateLibomp is a second instance of the host's libomp, which shares no team, task or control with the first.
// It is loaded for the first image that needs it, and stays.
type privateLibomp struct {
	once  sync.Once
	image *image
	err   error
}

func (l *privateLibomp) open(p *processors, hosts hostFile) (*image, error) {
	l.once.Do(func() {
		if l.image, l.err = copyLibomp(p, hosts); l.err == nil {
			kernelrt.UseLibomp(l.image.handle)
		}
	})
	return l.image, l.err
}

func copyLibomp(p *processors, hosts hostFile) (*image, error) {
	contents, err := os.ReadFile(hosts.path())
	if err != nil {
		return nil, err
	}
	object, err := readObject(contents)
	if err != nil {
		return nil, err
	} else if object.symbols == nil {
		return nil, errors.New("libomp's symbols cannot be read")
	}
	if contents, err = object.rebind(kernelrt.LibompImports(p.libompsEnvironment())); err != nil {
		return nil, err
	}
	if err = bindToItself(contents); err != nil {
		return nil, err
	}
	return p.images.load(contents)
}

// libompsEnvironment has only what cannot be set for each kernel. The copy must not bind
// threads, start a tool or print, as the host's has done all that.
func (p *processors) libompsEnvironment() []string {
	environment := []string{
		"KMP_DUPLICATE_LIB_OK=true", "KMP_AFFINITY=disabled", "OMP_TOOL=disabled", "KMP_WARNINGS=false", "LIBOMP_NUM_HIDDEN_HELPER_THREADS=0",
		"KMP_FORCE_MONOTONIC_DYNAMIC_SCHEDULE=true", // its stealing gives lastprivate the wrong iteration
		fmt.Sprintf("OMP_STACKSIZE=%dB", kernelrt.StackSize()),
	}
	if waits := p.controls(-1).Waits; waits == controls.Brief {
		environment = append(environment, "KMP_BLOCKTIME=1") // its threads take turns with the workers and the host's
	} else {
		environment = append(environment, "OMP_WAIT_POLICY="+waits.String())
	}
	for _, name := range []string{"OMP_CANCELLATION", "OMP_MAX_TASK_PRIORITY", "OMP_AFFINITY_FORMAT"} {
		if value := p.Settings.Getenv(name); value != "" {
			environment = append(environment, name+"="+value)
		}
	}
	return environment
}

// bindToItself makes a library call its own functions, and not those of its first instance.
// The mark for that takes the place of its name, by which nobody should find it.
func bindToItself(library []byte) error {
	file, err := elf.NewFile(bytes.NewReader(library))
	if err != nil {
		return err
	}
	for _, segment := range file.Progs {
		const entrySize = 16
		for at := segment.Off; segment.Type == elf.PT_DYNAMIC && at+entrySize <= segment.Off+segment.Filesz; at += entrySize {
			if elf.DynTag(binary.LittleEndian.Uint64(library[at:])) == elf.DT_SONAME {
				binary.LittleEndian.PutUint64(library[at:], uint64(elf.DT_SYMBOLIC))
				return nil
			}
		}
	}
	return errors.New("libomp has no soname")
}
