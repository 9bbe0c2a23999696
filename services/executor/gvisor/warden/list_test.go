//go:build linux && (amd64 || arm64)

package warden

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzShebang(f *testing.F) {
	for _, head := range []string{"#!/bin/sh\n", "#! \t/usr/bin/env sh", "#!/bin/sh\r\n", "#!/bin/a\u00a0b\n", "#!/bin/sh\x00-e", "#!\n/bin/sh", " #!/bin/sh", "\x7fELF"} {
		f.Add(head)
	}
	rule := regexp.MustCompile(`\A#![ \t]*([^ \t\n\x00]*)`)
	f.Fuzz(func(t *testing.T, head string) {
		want := ""
		if match := rule.FindStringSubmatch(head); match != nil {
			want = match[1]
		}
		require.Equal(t, want, shebang(head))
	})
}
