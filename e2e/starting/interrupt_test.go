package starting

import (
	"archive/tar"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
)

const someJob = "jnvbrormgrwrodtw6fdo"

// stuck is a world in which a command hangs while it has temporary files.
type stuck struct {
	*harness.World
	t *testing.T
	// temp is where those files go, and sign is a file that is there once the command hangs.
	temp, sign string
}

// newStuck has a server that never answers an upload, and never ends a bundle.
func newStuck(t *testing.T) stuck {
	sign := filepath.Join(t.TempDir(), "stuck")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.URL.Path {
		case "/v1/blobs":
		case "/v1/jobs/" + someJob + "/evidence":
			assert.NoError(t, tar.NewWriter(w).WriteHeader(&tar.Header{Name: "patch.diff", Size: 1}))
			w.(http.Flusher).Flush()
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"id": %q}`, someJob)
			return
		}
		assert.NoError(t, os.WriteFile(sign, nil, 0o600))
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	s := stuck{World: harness.New(t), t: t, sign: sign}
	s.temp = filepath.Join(s.Home, "temp")
	require.NoError(t, os.Mkdir(s.temp, 0o700))
	s.Setenv("TMPDIR", s.temp)
	s.Setenv("TRIPLANE_SERVER", server.URL)
	s.Write("job.yaml", "source: {dir: project}\nsteps: [{run: make}]\n")
	s.Write("project/package.json", "{}")
	return s
}

// hangGit puts a git that never ends in the place of the real one.
func (s stuck) hangGit() {
	require.NoError(s.t, gittest.WriteProgram(filepath.Join(filepath.Dir(s.Binary), "git"), "#!/bin/sh\n: > "+s.sign+"\nexec sleep 600\n"))
}

func (s stuck) await() {
	s.Eventually("the command hangs, with temporary files", func() bool {
		_, err := os.Stat(s.sign)
		return err == nil && len(s.left()) > 0
	})
}

func (s stuck) left() []string {
	left, err := filepath.Glob(filepath.Join(s.temp, "*"))
	require.NoError(s.t, err)
	return left
}

func TestASignalLeavesNoTemporaryFiles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		command string
		signal  syscall.Signal
		inGit   bool
	}{
		{"run job.yaml", syscall.SIGTERM, false},
		{"run --dir project -- make", syscall.SIGINT, false},
		{"submit job.yaml", syscall.SIGTERM, false},
		{"evidence report " + someJob, syscall.SIGTERM, false},
		{"evidence export " + someJob + " TEMP", syscall.SIGTERM, false},
		{"apply " + someJob, syscall.SIGTERM, true},
		{"new project --image node", syscall.SIGTERM, true},
	} {
		t.Run(c.command, func(t *testing.T) {
			s := newStuck(t)
			if c.inGit {
				s.hangGit()
			}
			// In a shell's background job, a child inherits that SIGINT is ignored, unless its parent catches it.
			caught := make(chan os.Signal, 1)
			signal.Notify(caught, c.signal)
			p := s.Start(strings.Fields(strings.Replace(c.command, "TEMP", s.temp, 1))...)
			signal.Stop(caught)
			s.await()
			p.Signal(c.signal)
			assert.Equal(t, -1, p.Wait().Code, "the caller is to see that the signal ended it")
			assert.Empty(t, s.left())
		})
	}
}

func TestASignalEndsTheCallsOfMCPAndLeavesNoTemporaryFiles(t *testing.T) {
	t.Parallel()
	s := newStuck(t)
	command := s.Command("mcp")
	requests, err := command.StdinPipe()
	require.NoError(t, err)
	p := s.Launch(command)
	fmt.Fprintln(requests, `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}}}`)
	p.Await("serverInfo")
	fmt.Fprintln(requests, `{"jsonrpc": "2.0", "method": "notifications/initialized"}`)
	fmt.Fprintf(requests, `{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "job_evidence", "arguments": {"job_id": %q}}}`+"\n", someJob)
	s.await()
	p.Stop().Exits(0)
	assert.Empty(t, s.left())
}
