package datadir

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFormatThatIsNotOursIsRefusedWithItsCause(t *testing.T) {
	for content, says := range map[string]string{
		"3\n":             "written by a newer release of Triplane: it has the format 3",
		"10\n":            "it has the format 10",
		"half restored\n": "delete it and restore again",
		"A4, landscape\n": "no format of a data directory",
		"":                "no format of a data directory",
	} {
		d := Dir(t.TempDir())
		require.NoError(t, os.WriteFile(d.Path(formatFile), []byte(content), 0o600))
		for _, try := range []func() error{d.Check, d.Prepare, d.Upgrade} {
			require.ErrorContains(t, try(), says)
		}
		entries, err := os.ReadDir(string(d))
		require.NoError(t, err)
		assert.Len(t, entries, 1, "nothing was made beside the format %q", content)
	}
}

func TestABarredDirectoryOpensOnlyOnceItIsUnbarred(t *testing.T) {
	d := Dir(t.TempDir())
	require.NoError(t, d.Prepare())
	unbar, err := d.Bar()
	require.NoError(t, err)
	require.ErrorContains(t, d.Prepare(), barred)
	require.NoError(t, unbar())
	assert.NoError(t, d.Prepare())
}
