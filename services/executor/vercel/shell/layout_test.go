package shell

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
)

// archiveOf lays out a layer that has one list of files when it is first read, and another after that.
func archiveOf(t *testing.T, readings ...[]string) (string, error) {
	shifting := layer.Piped(func(w io.Writer) error {
		out, names := layer.NewWriter(w), readings[0]
		readings = readings[1:]
		for _, name := range names {
			if err := out.Add(layer.Entry{Path: "/w/" + name, Kind: layer.File, Size: 4}, strings.NewReader("in "+name)); err != nil {
				return err
			}
		}
		return out.Close()
	})
	l, err := layOut(twoDisks[:1], []guest.View{{Path: "/w"}}, []layer.Layer{shifting})
	require.NoError(t, err)
	var archive bytes.Buffer
	err = l.archive(&archive)
	return archive.String(), err
}

func TestALayerThatIsReadTwiceLosesNoFile(t *testing.T) {
	archive, err := archiveOf(t, []string{"a", "b", "a"}, []string{"b", "a", "a"})
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(archive, "in a"))
	assert.Equal(t, 1, strings.Count(archive, "in b"))

	_, err = archiveOf(t, []string{"a", "b"}, []string{"a"})
	assert.ErrorContains(t, err, "/w/b")
}
