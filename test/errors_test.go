//go:build linux && amd64

package test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestErrorsKeepLLVMsWordsAndSayMore(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/errors.c")
	const address, fatal = `0x[0-9a-f]+`, `omptarget fatal error 1: failure of target construct while offloading is mandatory\n$`
	for name, patterns := range map[string][]string{
		"extension": {
			`^omptarget message: explicit extension not allowed: host address specified is 0x[0-9a-f]{16} \(64 bytes\), ` +
				`but device allocation maps to host at 0x[0-9a-f]{16} \(64 bytes\)\n`,
			`\nomptarget error: Call to getTargetPointer returned null pointer \(device failure or illegal mapping\)\.\n` +
				`omptarget error: Call to targetDataBegin failed, abort target\.\n`,
			`errors.c:12:1: device 0: map grid\[8:16\] at \[` + address + `, ` + address + `\) \(64 bytes\): .*already mapped: grid\[0:16\] at \[`,
		},
		"motion":   {`^omptarget message: device mapping required by 'present' motion modifier does not exist`, `errors.c:15:1: .*grid`},
		"huge":     {`errors.c:17:1: .*allocate p\[0:1L << 46\].*\(281474976710656 bytes\): out of device memory`},
		"invalid":  {`errors.c:19:1: .*p\[0:length\].*\(1152921504606846976 bytes\): not a valid range`},
		"deferred": {`errors.c:21:1: .*required to be present`},
	} {
		result := onFerry(t, nil, program, name)
		assert.Equal(t, syscall.SIGABRT, result.status.Signal(), name)
		for _, pattern := range append(patterns, fatal) {
			assert.Regexp(t, pattern, result.stderr, name)
		}
	}
	assert.Contains(t, onFerry(t, nil, program, "double-free").requireSuccess(t).stderr, "it was freed already")
	assert.Contains(t, onFerry(t, nil, compile(t, "testdata/errors.c", "-g0"), "extension").stderr, "compile with -g")
}

func TestTheOffloadPolicyAndTheDefaultDevice(t *testing.T) {
	t.Parallel()
	program := compile(t, "testdata/errors.c")
	for env, want := range map[string]string{
		"OMP_TARGET_OFFLOAD=default":  "devices 4, on host 0\n",
		"OMP_TARGET_OFFLOAD=DISABLED": "devices 0, on host 1\n",
		"OMP_DEFAULT_DEVICE=3":        "devices 4, on host 0\n",
		"OMP_DEFAULT_DEVICE=4":        "devices 4, on host 1\n",
	} {
		assert.Equal(t, want, onFerry(t, []string{env}, program, "where").requireSuccess(t).stdout, env)
	}
	assert.Contains(t, onFerry(t, []string{"OMP_DEFAULT_DEVICE=9"}, program, "where").stderr,
		"omptarget fatal error 9: device number '9' out of range, only 4 devices available")
}

func TestAFailedCheckOnSharedStorageWarnsOncePerDirective(t *testing.T) {
	t.Parallel()
	for _, debug := range []string{"-g", "-g0"} {
		result := onFerry(t, nil, compile(t, "testdata/warnings.c", debug)).requireSuccess(t)
		assert.Equal(t, 2, strings.Count(result.stderr, "omptarget message:"), result.stderr)
	}
}
