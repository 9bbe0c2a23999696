//go:build linux

package transfer

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A path leads where the kernel would take it, or fails as it would. Each byte is a name, and l and m are links.
func FuzzResolve(f *testing.F) {
	names := []string{"d", "file", "l", "m", "..", ".", "absent"}
	f.Add([]byte{2, 1}, []byte{0}, []byte{0}, true)
	f.Add([]byte{2, 4, 0, 3}, []byte{3, 5}, []byte{0}, true)
	f.Add([]byte{2}, []byte{3}, []byte{2}, true)
	f.Add([]byte{2}, []byte{6}, []byte{1}, false)
	f.Add([]byte{3, 4}, []byte{6}, []byte{1}, true)
	f.Fuzz(func(t *testing.T, asked, l, m []byte, follow bool) {
		dir := t.TempDir()
		spell := func(from string, letters []byte) string {
			for _, letter := range letters[:min(len(letters), 4)] {
				from += "/" + names[int(letter)%len(names)]
			}
			return from
		}
		require.NoError(t, errors.Join(
			os.Mkdir(dir+"/d", 0o755), os.WriteFile(dir+"/file", nil, 0o644), os.WriteFile(dir+"/d/file", nil, 0o644),
			os.Symlink(spell(".", l), dir+"/l"), os.Symlink(spell(dir, m), dir+"/m"), os.Symlink("..", dir+"/d/l")))

		p, kernel := spell(dir, asked), unix.Lstat
		if follow {
			kernel = unix.Stat
		}
		var want, got unix.Stat_t
		wantErr := kernel(p, &want)
		at, err := resolve(p, way{follow: follow})
		if err == nil {
			defer at.close()
			err = unix.Fstatat(at.dir, at.name, &got, unix.AT_SYMLINK_NOFOLLOW)
		}
		require.Equal(t, wantErr, err, p)
		require.Equal(t, [2]uint64{want.Dev, want.Ino}, [2]uint64{got.Dev, got.Ino}, p)
	})
}
