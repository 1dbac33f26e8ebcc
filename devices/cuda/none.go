//go:build !(linux && cgo)

package cuda

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
)

// Drivers returns a driver for each GPU, or says why there is none.
func Drivers() ([]devices.Driver, error) {
	return nil, fmt.Errorf("%w: CUDA devices need Linux and cgo", errors.ErrUnsupported)
}
