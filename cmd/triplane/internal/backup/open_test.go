package backup

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

const plainManifest = `{"format": 1, "streams": {"TRIPLANE_LOG": {"config": {}}}}`

// sealed writes a backup whose checksums hold.
func sealed(t *testing.T, manifest string) *folder {
	t.Helper()
	f, err := create(t.TempDir())
	require.NoError(t, err)
	for name, content := range map[string]string{manifestFile: manifest, snapshotFile("TRIPLANE_LOG"): "messages"} {
		require.NoError(t, f.write(name, func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return err
		}))
	}
	require.NoError(t, f.seal())
	return f
}

func refusal(t *testing.T, f *folder) string {
	t.Helper()
	_, err := Open(f.dir)
	var refused *events.Error
	require.ErrorAs(t, err, &refused)
	return refused.Message
}

func TestOpenRefusesAManifestThatCannotBeRestored(t *testing.T) {
	k, err := Open(sealed(t, plainManifest).dir)
	require.NoError(t, err)
	assert.Equal(t, 1, k.Summary().Streams)

	for manifest, says := range map[string]string{
		`{"format": 2, "streams": ["of another shape"]}`: "newer release",
		`{"streams": {}}`: "it has no format",
		`{"format": 1, "streams": {"TRIPLANE_LOG": {}}}`:          `no settings for the stream "TRIPLANE_LOG"`,
		`{"format": 1, "streams": {"ORDERS": {"config": {}}}}`:    "not one of Triplane's",
		`{"format": 1, "streams": {"TRIPLANE_X": {"config":{}}}}`: "lacks streams/TRIPLANE_X.s2",
	} {
		assert.Contains(t, refusal(t, sealed(t, manifest)), says, manifest)
	}
}

func TestOpenReadsNothingWithoutAnEnd(t *testing.T) {
	for _, name := range []string{sumsFile, manifestFile, snapshotFile("TRIPLANE_LOG")} {
		f := sealed(t, plainManifest)
		require.NoError(t, os.Remove(f.path(name)))
		require.NoError(t, syscall.Mkfifo(f.path(name), 0o600))
		assert.Contains(t, refusal(t, f), "is not a regular file", name)
	}

	huge := filepath.Join(t.TempDir(), "huge")
	require.NoError(t, os.WriteFile(huge, nil, 0o600))
	require.NoError(t, os.Truncate(huge, 1<<36))
	_, err := readManifest(huge)
	require.ErrorContains(t, err, "over 64 MiB")
	f := sealed(t, plainManifest)
	require.NoError(t, os.Rename(huge, f.path(sumsFile)))
	assert.Contains(t, refusal(t, f), "a line of over 8 KiB")
}

// What is accepted names each file once and none outside the backup, and reads the same when it is written again.
func FuzzSums(f *testing.F) {
	sum := strings.Repeat("0f", 32)
	for _, names := range [][]string{{"a", "data/b c"}, {"a", "a"}, {"../a"}, {"data/../a"}, {"/a"}, {"a\r"}} {
		f.Add([]byte(sum + "  " + strings.Join(names, "\n"+sum+"  ") + "\n"))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		checked := 0
		accept := func(string, string) error { checked++; return nil }
		sums, err := readSums(bytes.NewReader(text), accept)
		if err != nil {
			return
		}
		require.Len(t, sums, checked)
		for name := range sums {
			require.True(t, filepath.IsLocal(name) && filepath.Clean(name) == name, "%q", name)
		}
		again, err := readSums(bytes.NewReader(formatSums(sums)), accept)
		require.NoError(t, err)
		require.Equal(t, sums, again)
	})
}
