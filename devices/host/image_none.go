//go:build !(linux && amd64 && cgo)

package host

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
)

func (d *driver) Load([]byte) (devices.Image, error) {
	return nil, fmt.Errorf("%w: compiled images need linux/amd64 and cgo", errors.ErrUnsupported)
}

func libraryNamed(string) hostFile   { return hostFile{} }
func fileAt(uintptr) hostFile        { return hostFile{} }
func (hostFile) exports(string) bool { return false }
