package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEditMustMatchExactlyOnce(t *testing.T) {
	source, files := fstest.MapFS{"a.go": {Data: []byte("one two two")}}, map[string]string{}
	require.NoError(t, apply([]edit{{"a.go", "one", "1"}, {"a.go", "two two", "2"}}, source, files))
	assert.Equal(t, map[string]string{"a.go": "1 2"}, files)
	assert.EqualError(t, apply([]edit{{"a.go", "two", ""}}, source, map[string]string{}), `a.go has "two" 2 times, and not once`)
	assert.EqualError(t, apply([]edit{{"a.go", "three", ""}}, source, map[string]string{}), `a.go has "three" 0 times, and not once`)
}
