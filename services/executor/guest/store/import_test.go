//go:build linux

package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
)

// described maps each path under a folder to a file's content, a link's target, or nothing for a folder.
func described(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(p string, entry fs.DirEntry, err error) error {
		var content []byte
		switch name := strings.TrimPrefix(p, dir); {
		case err != nil, p == dir:
		case entry.Type() == fs.ModeSymlink:
			found[name], err = os.Readlink(p)
		case entry.IsDir():
			found[name] = ""
		default:
			content, err = os.ReadFile(p)
			found[name] = string(content)
		}
		return err
	}))
	return found
}

// An executor unpacks a job's base with its own rights. Each byte is an entry: its kind, its depth, and its names.
func FuzzImport(f *testing.F) {
	const file, link, folder, deleted, deep = 0, 1, 2, 3, 4
	f.Add([]byte{link, file + deep, link, folder + deep, link, deleted + deep, link, file})
	f.Add([]byte{file + 2*deep, link + deep, folder, file + 2*deep + 0x20, deleted + deep, file + 0x10})
	f.Fuzz(func(t *testing.T, script []byte) {
		s, dir := New(-1, 1<<20), t.TempDir()
		outside := t.TempDir()
		require.NoError(t, os.WriteFile(outside+"/a", []byte("outside"), 0o644))
		var err error
		s.root, err = unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		require.NoError(t, err)
		defer unix.Close(s.root)

		var packed bytes.Buffer
		w, want := layer.NewWriter(&packed), map[string]string{}
		for i, b := range script[:min(len(script), 32)] {
			e, content := layer.Entry{Mode: 0o755, ModTime: time.Unix(1, 0)}, ""
			for level := range b>>2&3 + 1 {
				e.Path += []string{"/a", "/b"}[b>>(4+level)&1]
			}
			switch b & 3 {
			case file:
				content = fmt.Sprint("file ", i)
				e.Kind, e.Size = layer.File, int64(len(content))
			case link:
				e.Kind, e.Target = layer.Symlink, outside
			case folder:
				e.Kind = layer.Dir
			case deleted:
				e.Kind = layer.Deleted
			}
			require.NoError(t, w.Add(e, strings.NewReader(content)))

			if e.Kind != layer.Dir {
				maps.DeleteFunc(want, func(p, _ string) bool { return layer.Within(p, e.Path) })
			}
			if e.Kind != layer.Deleted {
				want[e.Path] = content + e.Target
				for parent := filepath.Dir(e.Path); parent != "/"; parent = filepath.Dir(parent) {
					want[parent] = ""
				}
			}
		}
		require.NoError(t, errors.Join(w.Close(), s.Import(&packed), s.Settle()))
		require.Equal(t, want, described(t, dir))
		require.Equal(t, map[string]string{"/a": "outside"}, described(t, outside))

		var changes bytes.Buffer
		_, err = s.Changes(t.Context(), &changes, []string{"/a", "/b"}, false)
		require.NoError(t, err)
		require.Zero(t, changes.Len(), "what came from a layer is no change")
	})
}
