package clang

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The runtime tells releases apart only by these numbers, so rows that share one must agree on what follows from it.
func TestAVersionNumberMeansOneThing(t *testing.T) {
	inBytes := map[uint32]bool{}
	for i, release := range Releases {
		assert.Equal(t, Releases[0].Major+i, release.Major)
		assert.Equal(t, fmt.Sprintf("libomptarget.so.%d.1", release.Major), release.Soname)
		assert.Equal(t, release.Launch, *LaunchOf(release.Launch.Version), "clang %d", release.Major)
		if earlier, shared := inBytes[release.Wrapper]; shared {
			assert.Equal(t, earlier, release.SectionsInBytes, "clang %d", release.Major)
		}
		inBytes[release.Wrapper] = release.SectionsInBytes
	}
}
