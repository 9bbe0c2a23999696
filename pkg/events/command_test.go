package events

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPathHasNoNameThatLinuxWouldRefuse(t *testing.T) {
	read := func(name string) *Error { return Command{Read: &FileRead{Path: "a/" + name + "/b"}}.Check() }
	require.Nil(t, read(strings.Repeat("n", 255)))
	require.ErrorContains(t, read(strings.Repeat("n", 256)), "longer than 255 bytes")
}
