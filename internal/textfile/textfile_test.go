package textfile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/textfile"
)

func TestOnlyTheEncodingChanges(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "a": "a", "a\r\n": "a\r\n", "caf\xe9": "caf\xe9", "\ufeff": "", "\ufeffé": "é",
		"\xff\xfe\xe9\x00\r\x00": "é\r", "\xfe\xff\xd8\x3c\xdf\x89": "🎉", "\xff\xfea\x00b": "a\ufffd",
	} {
		assert.Equal(t, want, string(textfile.Decode([]byte(saved))), "%q", saved)
	}
}

func TestAHugeFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 64<<30))
	_, err := textfile.Read(path)
	require.ErrorContains(t, err, "larger than 4MiB")

	require.NoError(t, os.Truncate(path, textfile.MaxSize))
	_, err = textfile.Read(path)
	require.NoError(t, err)
}
