//go:build amd64

package guest

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

// The record must be the thread's own, and without a call of C nothing in it may be taken for the count or the processor.
func TestNothingIsChangedUnlessTheCountIsFound(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	other := make(chan *Record)
	go func() { other <- threadRecord() }()
	assert.NotSame(t, threadRecord(), <-other)
	copyInGo := func(dst, src unsafe.Pointer) { *(*Record)(dst) = *(*Record)(src) }
	assert.False(t, SkipStartupCheck(copyInGo))
	assert.False(t, FindProcessor(copyInGo))
}
