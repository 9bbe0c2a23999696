//go:build linux

package sandboxtest

import (
	"bytes"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
)

// then is the time of every entry that a case makes.
var then = time.Unix(1_600_000_000, 123_456_789)

type item struct {
	layer.Entry
	content string
}

func file(p, content string) item {
	return item{layer.Entry{Path: p, Kind: layer.File, Mode: 0o644, Size: int64(len(content)), ModTime: then}, content}
}

func folder(p string) item {
	return item{Entry: layer.Entry{Path: p, Kind: layer.Dir, Mode: 0o755, ModTime: then}}
}

func link(p, target string) item {
	return item{Entry: layer.Entry{Path: p, Kind: layer.Symlink, Mode: 0o777, Target: target, ModTime: then}}
}

func deleted(p string) item { return item{Entry: layer.Entry{Path: p, Kind: layer.Deleted}} }

func (i item) mode(mode fs.FileMode) item {
	i.Mode = mode
	return i
}

func layerOf(items ...item) layer.Layer {
	return func() (io.ReadCloser, error) {
		var buffer bytes.Buffer
		w := layer.NewWriter(&buffer)
		for _, i := range items {
			if err := w.Add(i.Entry, strings.NewReader(i.content)); err != nil {
				return nil, err
			}
		}
		return io.NopCloser(&buffer), w.Close()
	}
}

func stored(content []byte) layer.Layer {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
}

func (b testBox) changes(under ...string) layer.Layer {
	b.Helper()
	var buffer bytes.Buffer
	require.NoError(b, b.Changes(b.ctx, &buffer, under...))
	return stored(buffer.Bytes())
}

// changed describes each change but those to folders: a file by its content, a link by its target.
func (b testBox) changed(under ...string) map[string]string {
	b.Helper()
	return b.describe(b.changes(under...))
}

func (b testBox) describe(l layer.Layer) map[string]string {
	b.Helper()
	found := map[string]string{}
	require.NoError(b, l.Walk(func(e layer.Entry, r io.Reader) error {
		content, err := io.ReadAll(r)
		switch e.Kind {
		case layer.File:
			found[e.Path] = string(content)
		case layer.Symlink:
			found[e.Path] = "-> " + e.Target
		case layer.Deleted:
			found[e.Path] = gone
		}
		return err
	}))
	return found
}

const gone = "(deleted)"
