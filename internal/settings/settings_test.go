package settings

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readOne(name, text string) (Settings, error) {
	s, reader := Read(func(asked string) string { return map[string]string{name: text}[asked] })
	var err error
	for _, setting := range reader.All {
		err = errors.Join(err, setting.Err)
	}
	return s, err
}

func TestOrdinarySpellingsAgree(t *testing.T) {
	for text, want := range map[string]bool{"1": true, "TRUE": true, "yes": true, "On": true, "0": false, "False": false, "": false} {
		s, err := readOne("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", " "+text+"\r")
		require.NoError(t, err)
		assert.Equal(t, want, s.AttachAlways, "%q", text)
	}
	for _, text := range []string{"10", "010", "+10", " 10 ", "0xA"} {
		s, err := readOne("OMP_DEFAULT_DEVICE", text)
		require.NoError(t, err)
		assert.Equal(t, 10, s.DefaultDevice, "%q", text)
	}
}

func TestAMalformedValueIsNamedAndIgnored(t *testing.T) {
	s, err := readOne("OMP_TARGET_OFFLOAD", "sometimes")
	require.EqualError(t, err, `OMP_TARGET_OFFLOAD="sometimes" is ignored: expected one of default, mandatory, disabled`)
	assert.Equal(t, "default", s.Offload)
}

func TestSizesTakeUnits(t *testing.T) {
	for text, want := range map[string]int64{"": -1, "Auto": -1, "0": 0, "4096": 4096, "2 GiB": 2 << 30, "1.5mib": 3 << 19, "1G": 1e9, "-1": -1, "lots": -1, "9EiB": -1} {
		reader := &Reader{Getenv: func(string) string { return text }}
		assert.Equal(t, want, reader.Size("SIZE", ""), "%q", text)
		assert.Equal(t, want < 0 && text != "" && text != "Auto", reader.All[0].Err != nil, "%q", text)
	}
}

func FuzzSettings(f *testing.F) {
	for _, text := range []string{"1", " 0x1F ", "-1", "TRUE", "99999999999999999999", "\x00"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, reader := Read(func(string) string { return text })
		for _, setting := range reader.All {
			if setting.Err != nil {
				assert.ErrorContains(t, setting.Err, setting.Name)
			}
		}
	})
}
