// Package gittest makes repositories, remotes and folders for tests, with the real git program.
package gittest

import (
	"io/fs"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Files maps relative paths to contents. A content that starts with Link or Exec is not a plain file.
type Files map[string]string

// Prefixes for the contents in Files.
const (
	Link = "link:"
	Exec = "exec:"
)

// Sh runs a script in dir, where git has an identity and none of the machine's settings, and returns
// its output less the last newline.
func Sh(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.test", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.test",
		"GIT_CONFIG_PARAMETERS='init.defaultBranch=main' 'protocol.file.allow=always' 'maintenance.auto=false'",
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", script, out, &stderr)
	return strings.TrimSuffix(string(out), "\n")
}

// Folder returns a new folder that holds the files.
func Folder(t testing.TB, files Files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(content, Link); ok {
			require.NoError(t, os.Symlink(target, name))
		} else if program, ok := strings.CutPrefix(content, Exec); ok {
			require.NoError(t, WriteProgram(name, program))
		} else {
			require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return dir
}

// WriteProgram lets no other test fork meanwhile. Its child would hold the file open for writing, and then the file
// could not be run.
func WriteProgram(name, program string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(name, []byte(program), 0o755)
}

// Repo returns a new checkout, on the branch main, whose one commit holds the files, ignored or not.
func Repo(t testing.TB, files Files) string {
	t.Helper()
	dir := Folder(t, files)
	Sh(t, dir, "git init -q --template=; git add -Af; git commit -q --allow-empty -m first")
	return dir
}

// Read returns the files and links under dir, outside its own .git.
func Read(t testing.TB, dir string) Files {
	t.Helper()
	files := Files{}
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		path := strings.TrimPrefix(name, dir+"/")
		info, err := entry.Info()
		require.NoError(t, err)
		switch {
		case path == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(name)
			files[path] = Link + target
			return err
		case entry.Type().IsRegular():
			content, err := os.ReadFile(name)
			if files[path] = string(content); info.Mode()&0o100 != 0 {
				files[path] = Exec + files[path]
			}
			return err
		}
		return nil
	}))
	return files
}

// Handler serves the checkout in dir at /.git, to those who give "user:password", or to all if that is empty.
func Handler(t testing.TB, dir, secret string) http.Handler {
	t.Helper()
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	backend := &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Stderr: t.Output(),
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "REMOTE_USER=test"},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); secret != "" && user+":"+password != secret {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
}
