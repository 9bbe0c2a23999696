//go:build tools

package unpack

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/fixture"
)

func unpackFile(t testing.TB, layer string) string {
	f, err := os.Open(layer)
	require.NoError(t, err)
	defer f.Close()
	dir := filepath.Join(t.TempDir(), "root")
	tree, err := New(dir, Options{MaxSize: 1 << 30, MaxEntries: 1 << 20})
	require.NoError(t, err)
	defer tree.Close()
	require.NoError(t, tree.Apply(t.Context(), f))
	_, err = tree.Finish()
	require.NoError(t, err)
	return dir
}

func TestToolDebianUnpacksAsTarHasIt(t *testing.T) {
	t.Parallel()
	layer, theirs := fixture.DebianRoot(t), t.TempDir()
	output, err := exec.Command("tar", "-xpf", layer, "-C", theirs, "--exclude=./dev/*", "--no-same-owner", "--delay-directory-restore").CombinedOutput()
	require.NoError(t, err, string(output))

	describe := func(dir string) (entries []string) {
		require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			name := strings.TrimPrefix(path, dir)
			switch target, _ := os.Readlink(path); {
			case err != nil || name == "":
			case name == "/dev":
				return fs.SkipDir
			case info.IsDir():
				entries = append(entries, fmt.Sprint(name, info.Mode().Perm()|0o700, info.ModTime()))
			default:
				entries = append(entries, fmt.Sprint(name, info.Mode().Perm(), info.ModTime(), info.Size(), info.Sys().(*syscall.Stat_t).Nlink, target))
			}
			return err
		}))
		return entries
	}
	require.Equal(t, describe(theirs), describe(unpackFile(t, layer)))
}

func BenchmarkDebian(b *testing.B) {
	layer := fixture.DebianRoot(b)
	b.SetBytes(stat(b, layer).Size())
	for b.Loop() {
		unpackFile(b, layer)
	}
}
