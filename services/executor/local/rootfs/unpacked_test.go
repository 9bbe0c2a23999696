package rootfs

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzWithUser(f *testing.F) {
	for _, list := range []string{"root:x:0:0::/root:/bin/sh", "node:x:1000:1000::/home/node:/bin/sh\n", "a:x:10000:1000\n", "staff:x:1000\n", "staff:x:1000", "\n\n"} {
		f.Add(list)
	}
	named := regexp.MustCompile(`(?m)^[^:\n]*:[^:\n]*:1000(:|$)`)
	f.Fuzz(func(t *testing.T, list string) {
		got := withUser(list, userEntry)
		require.True(t, strings.HasPrefix(got, list), "the image's own entries stay")
		require.Len(t, named.FindAllString(got, -1), max(len(named.FindAllString(list, -1)), 1), "the guest has a name, and is not given a second")
	})
}
