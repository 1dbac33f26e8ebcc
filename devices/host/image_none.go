//go:build !(linux && amd64 && cgo)

package host

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
)

func (d *driver) Load([]byte) (devices.Image, error) {
	return nil, fmt.Errorf("%w: compiled images need linux/amd64 and cgo", errors.ErrUnsupported)
}

func (*processors) Load(driver devices.Driver, image *platform.Image) (devices.Image, error) {
	return driver.Load(image.Bytes)
}

type privateLibomp struct{}
