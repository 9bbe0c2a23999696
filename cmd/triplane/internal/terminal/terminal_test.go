package terminal

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
)

func TestKeys(t *testing.T) {
	for _, c := range []struct {
		typed, sent string
		err         error
	}{
		{"cd ~.\r", "cd ~.\r", nil},
		{"~/bin/x\r~/y", "~/bin/x\r~/y", nil},
		{"~~.\x03", "~.\x03", nil},
		{"~.ls", "", ErrLeft},
		{"ls\r~.ls", "ls\r", ErrLeft},
		{"~\r~.", "~\r", ErrLeft},
	} {
		for _, from := range []io.Reader{strings.NewReader(c.typed), iotest.OneByteReader(strings.NewReader(c.typed))} {
			sent, err := io.ReadAll(&Keys{From: from})
			assert.Equal(t, c.sent, string(sent))
			assert.Equal(t, c.err, err, "%q", c.typed)
		}
	}
}
