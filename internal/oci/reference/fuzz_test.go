package reference

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A policy judges the full form of a name, and an executor reads that again, so both must see the same image.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"node", "ghcr.io/acme/tools:1", "[::1]:5000/a", "index.docker.io/a/b", "acme./a", "docker.io./a", "localhost/a:b@sha256:0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := Parse(text)
		if err != nil {
			return
		}
		again, err := Parse(name.String())
		require.NoError(t, err)
		require.Equal(t, name, again)
		require.True(t, name.Matches(name.Repository()))
	})
}
