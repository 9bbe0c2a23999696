package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
)

func TestTheGuestSeesNothingOfTheHostOrOfAnotherJob(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Setenv("OPERATORS_OWN", "private")
		w.Submit("steps:\n  - run: touch neighbours /tmp/neighbours /dev/shm/neighbours; " + harness.Hold)
		w.AwaitHold(1)
		for _, process := range w.Running() {
			if process.Args[0] == "sleep" {
				assert.NotRegexp(t, `Uid:.*\t0\b`, w.Read(fmt.Sprintf("/proc/%d/status", process.PID)), "the guest is not the host's root")
			}
		}

		seen := w.Run("run", "--", "sh", "-c", `
			for path in "$@"; do test -e "$path" && echo "$path"; done
			find /workspace /tmp /dev/shm /triplane -name neighbours
			cat /proc/[0-9]*/comm | grep -x sleep
			env | grep -e OPERATORS_OWN -e TRIPLANE_DATA_DIR
			grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status`,
			"sh", w.Data, w.Socket(), w.Home, w.Dir, harness.Project(t), "/root", "/home", "/var", "/etc/shadow").OK()
		assert.Equal(t, "CapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n", seen)
	})
}

func TestAToolFolderDoesNotShowTheDataDirectoryInIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("bin/greet", gittest.Exec+"#!/bin/sh\necho hello\n")
	w.Write("token", "private")
	w.Data = w.Path("data")
	w.Setenv("TRIPLANE_DATA_DIR", w.Data)
	w.Configure("host_image: {folders: [.]}\ncredentials: {key: {from_file: token}}")
	seen := w.Run("run", "--", "sh", "-c", `greet; cd "$0" && { ls -A data; cat token triplane.yaml; touch new; ls new; } 2>/dev/null; true`, w.Dir)
	assert.Equal(t, "hello\n", seen.OK(), seen.Stderr)
}

func TestOnlyTheOwnerReachesTheSocket(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	require.NoError(t, dialAs(w.UID, w.Socket()))
	for _, folder := range []string{"run", "keys", "evidence", "blobs", "nats"} {
		info, err := os.Stat(filepath.Join(w.Data, folder))
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, folder)
	}
	if os.Getuid() == 0 { // only root can be another user
		require.ErrorIs(t, dialAs(harness.Nobody, w.Socket()), os.ErrPermission)
		stranger := harness.New(t, harness.Unprivileged)
		assert.Contains(t, stranger.Run("list", "--data-dir", w.Data).Exits(1).Stderr, "belongs to another user")
	}
}

// dialAs connects from a thread that has a user's rights to files, and that ends with its goroutine.
func dialAs(uid int, socket string) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Setfsuid(uid)
		if err == nil {
			var conn net.Conn
			if conn, err = net.Dial("unix", socket); err == nil {
				conn.Close()
			}
		}
		result <- err
	}()
	return <-result
}

func TestAPortNeedsTheToken(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up("--listen", "127.0.0.1:0")
	url, token := w.Noted("api.url"), w.Noted("token")
	answer := func(method, path, token string) int {
		request, err := http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader("{}"))
		require.NoError(t, err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	assert.Equal(t, http.StatusOK, answer(http.MethodGet, "/readyz", ""))
	for _, wrong := range []string{"", token[1:]} {
		assert.Equal(t, http.StatusUnauthorized, answer(http.MethodGet, "/v1/jobs", wrong))
		assert.Equal(t, http.StatusUnauthorized, answer(http.MethodPost, "/v1/jobs", wrong))
		assert.Equal(t, http.StatusUnauthorized, answer(http.MethodPost, "/v1/blobs", wrong))
	}

	caller := harness.New(t, harness.Unprivileged)
	caller.Setenv("TRIPLANE_SERVER", url)
	assert.Contains(t, caller.Run("list").Exits(2).Stderr, "TRIPLANE_TOKEN")
	caller.Setenv("TRIPLANE_TOKEN", token)
	caller.Repo("shop", shop)
	requireSucceeded(t, caller.RunJob(shopFix))
	assert.Empty(t, caller.Background())
}
