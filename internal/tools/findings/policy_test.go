package findings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func policyOf(t *testing.T, words ...string) Policy {
	p, err := ParsePolicy(words)
	require.NoError(t, err)
	return p
}

func TestWhatFailsACheck(t *testing.T) {
	skipped := reportOf()
	skipped.Coverage.Skipped = map[string]uint64{"reads": 1}
	reports := map[string]*Report{
		"clean": reportOf(), "error": reportOf(sample()), "note": reportOf(&Finding{Kind: LostWrite, IsNote: true}),
		"idle": {Coverage: new(Coverage)}, "skipped": skipped,
	}
	for words, want := range map[string]string{
		"": "error", "Errors": "error", "note": "error note", "none": "", "stale": "error", "overrun": "error", "leak lost_write": "",
		"no-offload": "error idle", "none no-offload": "idle", "skipped": "error skipped",
	} {
		for name, r := range reports {
			assert.Equal(t, strings.Contains(want, name), policyOf(t, strings.Fields(words)...).Verdict(r) != nil, "%q on %s", words, name)
		}
	}
	_, err := ParsePolicy([]string{"warnings"})
	assert.ErrorContains(t, err, `"warnings" is not errors`)
}
