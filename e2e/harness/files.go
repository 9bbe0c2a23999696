package harness

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git/gittest"
)

// Files maps relative paths to contents, which may start with gittest.Exec or gittest.Link.
type Files = gittest.Files

// Path makes a path absolute.
func (w *World) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.Dir, name)
}

// Write makes a file of the world's user, with the folders above it, and returns its path.
func (w *World) Write(name, content string) string {
	w.t.Helper()
	path := w.Path(name)
	w.mkdir(filepath.Dir(path))
	if target, ok := strings.CutPrefix(content, gittest.Link); ok {
		require.NoError(w.t, os.Symlink(target, path))
	} else if program, ok := strings.CutPrefix(content, gittest.Exec); ok {
		require.NoError(w.t, gittest.WriteProgram(path, program))
	} else {
		require.NoError(w.t, os.WriteFile(path, []byte(content), 0o644))
	}
	w.own(path)
	return path
}

// Read returns a file's content.
func (w *World) Read(name string) string {
	w.t.Helper()
	content, err := os.ReadFile(w.Path(name))
	require.NoError(w.t, err)
	return string(content)
}

// Repo makes a checkout on the branch main, whose one commit holds the files, and returns that commit.
func (w *World) Repo(dir string, files Files) (commit string) {
	w.t.Helper()
	w.mkdir(w.Path(dir))
	for name, content := range files {
		w.Write(filepath.Join(dir, name), content)
	}
	return w.Sh(dir, "git init -q --template=; git add -Af; git commit -q --allow-empty -m first; git rev-parse HEAD")
}

// Sh runs a script that must succeed in dir, and returns its output less the last newline.
func (w *World) Sh(dir, script string) string {
	w.t.Helper()
	command := w.Program("sh", "-ec", script)
	command.Dir = w.Path(dir)
	return strings.TrimSuffix(w.Launch(command).Wait().OK(), "\n")
}

func (w *World) mkdir(dir string) {
	w.t.Helper()
	if _, err := os.Stat(dir); err == nil {
		return
	}
	w.mkdir(filepath.Dir(dir))
	require.NoError(w.t, os.Mkdir(dir, 0o755))
	w.own(dir)
}

func (w *World) own(path string) {
	w.t.Helper()
	if w.UID != os.Getuid() {
		require.NoError(w.t, os.Lchown(path, w.UID, w.UID))
	}
}
