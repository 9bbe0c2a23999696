//go:build linux && tools

// Package sdk runs Vercel's own SDK against the stand-in, and holds Triplane's requests against the SDK's.
package sdk

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/internal/fixture"
)

// node runs a script of testdata, with the Node and the SDK that `.ci/run install` fetched.
func node(t *testing.T, s *standin.Server, script string) string {
	t.Helper()
	installed, dir := fixture.VercelSDK(t), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	require.NoError(t, os.Symlink(filepath.Join(installed, "node_modules"), filepath.Join(dir, "node_modules")))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(installed, "bin/node"), "--test-reporter=tap", script)
	cmd.Dir, cmd.Env = dir, []string{
		"STANDIN_URL=" + s.URL, "VERCEL_TOKEN=" + standin.Token, "VERCEL_TEAM_ID=" + standin.Team, "VERCEL_PROJECT_ID=" + standin.Project,
		"HOME=" + dir, "CI=1", "VERCEL_TELEMETRY_DISABLED=1",
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestToolTheSDKWorksWithTheStandIn(t *testing.T) {
	t.Parallel()
	s := standin.Start(t, standin.Options{})
	s.AddHost(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }), "api.example.com")
	faults := map[string]*standin.Injected{}
	for _, fault := range []standin.Fault{
		{Sandbox: "faulty", Op: standin.OpCreate, Kind: standin.RateLimited, RetryAfter: time.Second},
		{Sandbox: "faulty", Op: standin.OpRun, Kind: standin.CutStream},
		{Sandbox: "faulty", Op: standin.OpLogs, Kind: standin.CutStream},
		{Sandbox: "faulty", Op: standin.OpGetCommand, Kind: standin.FailBefore},
		{Sandbox: "dropped", Op: standin.OpRun, Kind: standin.DropAnswer},
		{Sandbox: "replaced", Op: standin.OpRun, Kind: standin.ReplaceVM, Skip: 1},
	} {
		faults[fmt.Sprint(fault.Kind, " at ", fault.Op)] = s.Inject(fault)
	}

	assert.Contains(t, node(t, s, "use.js"), "# pass 9\n")
	for name, fault := range faults {
		assert.Equal(t, 1, fault.Fired(), name)
	}
	assert.Empty(t, s.Remains())
}
