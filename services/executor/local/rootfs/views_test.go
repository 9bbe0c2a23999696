package rootfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var mailboxes = []guest.View{{Path: sandbox.Mailboxes}, {Path: sandbox.Outbox, Writable: true}}

func TestViewsMountEachPathOnce(t *testing.T) {
	views, err := Image{Paths: []string{"/usr"}}.Views(contract.Filesystem{
		Read:  []string{"/", "/workspace/docs", "/usr/share", "/tmp/a"},
		Write: []string{"/workspace/src/gen", "/workspace/src-b", "/workspace/src", "/tmp", "/tmp"},
	})
	require.NoError(t, err)
	assert.Equal(t, append([]guest.View{
		{Path: "/workspace"}, {Path: "/tmp", Writable: true}, {Path: "/workspace/src", Writable: true}, {Path: "/workspace/src-b", Writable: true},
	}, mailboxes...), views)
}

func TestViewsRefusesBadPaths(t *testing.T) {
	for _, p := range []string{"", "relative", "/", "/usr", "/usr/local", "/tmp/../usr", "/tmp/"} {
		_, err := Image{Paths: []string{"/usr"}}.Views(contract.Filesystem{Write: []string{p}})
		assert.Error(t, err, p)
	}
}

func TestViewsLieOverTheFoldersOfAnImage(t *testing.T) {
	dir := t.TempDir()
	for _, folder := range []string{"usr/lib", "var/cache", "tmp", "workspace"} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, folder), 0o755))
	}
	require.NoError(t, os.Symlink("usr/lib", dir+"/lib"))
	require.NoError(t, os.WriteFile(dir+"/usr/file", nil, 0o644))
	im, _ := Unpacked(dir, nil)

	views, err := im.Views(contract.Filesystem{Read: []string{"/usr", "/opt", "/workspace"}, Write: []string{"/var/cache", "/var/new", "/tmp"}})
	require.NoError(t, err)
	assert.Equal(t, append([]guest.View{
		{Path: "/workspace"}, {Path: "/tmp", Writable: true}, {Path: "/var/cache", Writable: true, Overlay: true}, {Path: "/var/new", Writable: true},
	}, mailboxes...), views)

	views, err = im.Views(contract.Filesystem{Read: []string{"/workspace"}, Write: []string{"/", "/lib"}})
	require.NoError(t, err)
	assert.Equal(t, append([]guest.View{
		{Path: "/", Writable: true, Overlay: true}, {Path: "/tmp", Writable: true}, {Path: "/workspace", Writable: true},
	}, mailboxes...), views)

	for _, p := range []string{"/lib", "/lib/new", "/usr/file", "/usr/file/new"} {
		_, err := im.Views(contract.Filesystem{Write: []string{p}})
		assert.ErrorIs(t, err, sandbox.ErrNotRegular, p)
	}
}
