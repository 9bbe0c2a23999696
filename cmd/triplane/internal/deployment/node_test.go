package deployment

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// A node that is accepted can be written into a server's config between quotes, and reads back the same.
func FuzzParseNode(f *testing.F) {
	for _, text := range []string{"nats-1", "a.test:4222:6222", "[::1]:1", "[a]", `a":1`, "0.0.0.0", "[fe80::1%a]"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		node, err := ParseNode(text)
		if err != nil || checkNodes([]Node{node}) != nil {
			return
		}
		require.Regexp(t, `^[\w.:\[\]-]+$`, node.Address())
		again, err := ParseNode(fmt.Sprintf("%s:%d", node.Address(), node.RoutePort))
		require.NoError(t, err)
		require.Equal(t, node, again)
	})
}
