package upstream

import (
	"net/http"
	"net/http/cgi"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Git serves the repositories in a folder, for fetch and for push, through git's own http-backend.
func Git(t testing.TB, dir string) http.Handler {
	t.Helper()
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	return &cgi.Handler{
		Path: git, Args: []string{"-c", "safe.directory=*", "http-backend"}, Dir: dir,
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test", "GIT_CONFIG_NOSYSTEM=1"},
	}
}

// BasicAuth lets only one user through to next.
func BasicAuth(user, password string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != user || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
