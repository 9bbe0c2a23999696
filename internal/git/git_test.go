package git_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/git/gittest"
)

const secret = "reader:s3cr3t-value"

func private(t *testing.T) git.Repo {
	repo, err := git.Init(t.TempDir())
	require.NoError(t, err)
	return repo
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/.git"
}

func TestTheMachinesSettingsDoNotReachGit(t *testing.T) {
	home := gittest.Folder(t, gittest.Files{".gitconfig": "[leak]\nhome = 1\n", "git/config": "[leak]\nxdg = 1\n"})
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_SYSTEM", filepath.Join(home, ".gitconfig"))
	t.Setenv("GIT_CONFIG_PARAMETERS", "'leak.env=1'")

	theirs, err := git.User(home).Output(t.Context(), "config", "--list")
	require.NoError(t, err)
	require.Contains(t, theirs, "leak.")
	ours, err := private(t).Output(t.Context(), "config", "--list")
	require.NoError(t, err)
	assert.NotContains(t, ours, "leak.")
}

func TestACredentialIsInNoArgumentAndNoFile(t *testing.T) {
	origin := gittest.Repo(t, gittest.Files{"a": "1"})
	remote := git.Remote{URL: serve(t, gittest.Handler(t, origin, secret)), Secret: secret}
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	repo := private(t)
	spy := gittest.Folder(t, gittest.Files{"git": fmt.Sprintf("%s#!/bin/sh\nGIT_TRACE=%s/argv exec %s \"$@\"\n", gittest.Exec, repo.Dir, program)})
	t.Setenv("PATH", spy+":"+os.Getenv("PATH"))

	id, err := repo.Resolve(t.Context(), remote, "")
	require.NoError(t, err)
	commit, err := repo.Fetch(t.Context(), remote, id, 1)
	require.NoError(t, err)

	assert.Equal(t, gittest.Sh(t, origin, "git rev-parse HEAD"), commit)
	files := gittest.Read(t, repo.Dir)
	require.Contains(t, files["argv"], "remote-http")
	for name, content := range files {
		assert.NotContains(t, content, "s3cr3t", name)
		assert.NotContains(t, content, base64.StdEncoding.EncodeToString([]byte(secret)), name)
	}
}

func TestACredentialIsInNoError(t *testing.T) {
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, "you sent "+password+" as "+r.Header.Get("Authorization"), http.StatusForbidden)
	}))
	_, err := private(t).Resolve(t.Context(), git.Remote{URL: url, Secret: secret}, "")
	require.ErrorIs(t, err, git.ErrUnavailable)
	assert.ErrorContains(t, err, "you sent *** as Basic ***")
}

func TestOnlyARequestWithoutACredentialIsRedirected(t *testing.T) {
	var requests atomic.Int32
	backend := gittest.Handler(t, gittest.Repo(t, nil), "")
	target := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		backend.ServeHTTP(w, r)
	}))
	moved := serve(t, http.RedirectHandler(target+"/info/refs?service=git-upload-pack", http.StatusFound))

	_, err := private(t).Resolve(t.Context(), git.Remote{URL: moved, Secret: secret}, "")
	require.ErrorIs(t, err, git.ErrUnavailable)
	assert.Zero(t, requests.Load())

	_, err = private(t).Resolve(t.Context(), git.Remote{URL: moved, Route: git.Route{NoRedirects: true}}, "")
	require.ErrorIs(t, err, git.ErrUnavailable)
	assert.Zero(t, requests.Load())

	_, err = private(t).Resolve(t.Context(), git.Remote{URL: moved}, "")
	require.NoError(t, err)
}

func TestAnExtraCAIsTrusted(t *testing.T) {
	server := httptest.NewTLSServer(gittest.Handler(t, gittest.Repo(t, nil), "x-access-token:token"))
	defer server.Close()
	ca := gittest.Folder(t, gittest.Files{"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))})
	remote := git.Remote{URL: server.URL + "/.git", Secret: "token"}

	_, err := private(t).Resolve(t.Context(), remote, "")
	require.Error(t, err)
	remote.CAFile = filepath.Join(ca, "ca")
	_, err = private(t).Resolve(t.Context(), remote, "")
	require.NoError(t, err)
}

func TestACommitIsFoundOnAServerThatGivesOutOnlyTips(t *testing.T) {
	origin := gittest.Repo(t, nil)
	old := gittest.Sh(t, origin, "git rev-parse HEAD; git commit -q --allow-empty -m second")
	backend := gittest.Handler(t, origin, "")
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Git-Protocol")
		backend.ServeHTTP(w, r)
	}))
	commit, err := private(t).Fetch(t.Context(), git.Remote{URL: url}, old, 1)
	require.NoError(t, err)
	assert.Equal(t, old, commit)
}

func TestCancellingEndsAFetchThatHangs(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	url := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done() // the server can close only once git's transport has died too
	}))
	_, err := private(t).Resolve(ctx, git.Remote{URL: url}, "")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestACommandThatIsEndedBeforeItStartsSaysWhy(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(git.ErrTooLarge)
	_, err := private(t).Commit(ctx, "HEAD")
	assert.Equal(t, git.ErrTooLarge, err)
}

func TestCheckRefusesWhatACallerMayNotName(t *testing.T) {
	for _, url := range []string{
		"/srv/repo", "file:///srv/repo", "ssh://host.test/repo", "host.test:repo", "git://host.test/repo", "ext::true",
		"--upload-pack=true", "https://", "https://user:s3cr3t@host.test/repo", "https://s3cr3t@host.test/repo",
	} {
		err := git.Remote{URL: url}.Check()
		require.ErrorIs(t, err, git.ErrUnsupported, url)
		assert.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestValidPathAgreesWithGit(t *testing.T) {
	repo := private(t)
	for _, path := range []string{
		"a", "a/b", ".gitignore", ".github/x", "a.git", ".git.x", "git~2", `a\b`, "a:b", "a\nb", "\xff", "...", "x/.gitmodules",
		".git", "a/.git/b", ".GIT", ".git ", ".git. .", ".git::$DATA", "GIT~1/x", `a\.git`, `.git\a`, ".g\u200cit", "\ufeff.git",
		"../a", "a/./b", "a//b", ".gitmodules", ".GitModules ", "gitmod~1", "gi7eba~9", "gi7~1234", ".gitmodules/x",
	} {
		for _, mode := range []git.Mode{git.Regular, git.Symlink} {
			_, err := repo.Output(t.Context(), "-c", "core.protectHFS=true", "update-index", "--add", "--replace",
				"--cacheinfo", string(mode), strings.Repeat("1", 40), path)
			assert.Equal(t, err == nil, git.ValidPath(path, mode == git.Symlink), "%q as %s: %v", path, mode, err)
		}
	}
}

func TestARouteIsFollowed(t *testing.T) {
	served := serve(t, gittest.Handler(t, gittest.Repo(t, nil), ""))
	reach := func(url string, route git.Route) error {
		_, err := private(t).Resolve(t.Context(), git.Remote{URL: url, Route: route}, "")
		return err
	}
	// Nothing listens on 127.0.0.2.
	named := strings.Replace(served, "127.0.0.1", "localhost", 1)
	require.NoError(t, reach(named, git.Route{Direct: true}))
	require.Error(t, reach(named, git.Route{Direct: true, Address: netip.MustParseAddr("127.0.0.2")}))

	// The server stands in for a proxy, as it answers a request for any host.
	require.NoError(t, reach(strings.Replace(served, "127.0.0.1", "127.0.0.2", 1), git.Route{Proxy: strings.TrimSuffix(served, "/.git")}))
}
