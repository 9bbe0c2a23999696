//go:build tools

package compose

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/roots"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// Each world has a tenant to itself, so that it lists only its own jobs.
const tenants = 120

func tenant(n int) string { return fmt.Sprintf("world-%d", n) }

// operator returns a client with the operator's token.
func (s *stack) operator(t *testing.T, tenant string) *client.Client {
	transport, err := roots.Transport(s.path("ca.pem"))
	require.NoError(t, err)
	t.Cleanup(transport.CloseIdleConnections)
	return &client.Client{Server: apiURL, Token: s.secret(t, "intake", "operator.token"), Tenant: tenant, HTTP: &http.Client{Transport: transport}}
}

// newUsher returns the URL for harness.UsherVariable. It may be asked once the deployment is scaled.
func newUsher(t *testing.T, s *stack) string {
	var taken atomic.Int32
	operator := sync.OnceValue(func() *client.Client { return s.operator(t, "") })
	blobs := sync.OnceValue(func() *minio.Client { return s.s3(t, s.secret(t, "cleanup", "s3")) })
	executors := sync.OnceValue(func() []container { return s.containers(t, "executor") })

	seat := func() (harness.Seat, error) {
		admin := *operator()
		admin.Tenant = tenant(int(taken.Add(1)))
		token, err := admin.CreateToken(t.Context(), events.TokenRequest{Holder: "suite", Roles: []events.Role{events.RoleSubmit, events.RoleReview}})
		return harness.Seat{
			Server: apiURL, CAFile: s.path("ca.pem"), Tenant: admin.Tenant, Caller: "token:suite", Token: token.Secret,
			PolicyVersion: events.BlobOf([]byte(read(t, s.path("config/triplane.yaml")))).Digest,
		}, err
	}
	return serveSeats(t, seat, func(tenant string) (files []string, err error) {
		for _, kind := range []string{"jobs", "checkpoints"} {
			for object := range blobs().ListObjectsIter(t.Context(), "blobs", minio.ListObjectsOptions{Prefix: tenant + "/" + kind + "/", Recursive: true}) {
				if object.Err != nil {
					return nil, object.Err
				}
				files = append(files, "blobs/"+filepath.Dir(object.Key))
			}
		}
		admin := *operator()
		admin.Tenant = tenant
		jobs, err := admin.List(t.Context(), client.Filter{})
		for _, c := range executors() {
			for _, job := range jobs {
				journals, _ := filepath.Glob(c.path("/var/lib/triplane/executors/*/native/boxes/" + job.ID + "-*")) // it is well formed
				files = append(files, journals...)
			}
		}
		return slices.Compact(files), err
	})
}

func serveSeats(t *testing.T, seat func() (harness.Seat, error), files func(tenant string) ([]string, error)) string {
	routes := http.NewServeMux()
	routes.Handle("GET /seat", answer(t, func(*http.Request) (harness.Seat, error) { return seat() }))
	if files != nil {
		routes.Handle("GET /files/{tenant}", answer(t, func(r *http.Request) ([]string, error) { return files(r.PathValue("tenant")) }))
	}
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func answer[T any](t *testing.T, find func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if found, err := find(r); assert.NoError(t, err, "the usher's %s", r.URL) {
			assert.NoError(t, json.NewEncoder(w).Encode(found))
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
}

// runSuite runs the end-to-end tests on the deployment, and kills a NATS node under them. It stays dead.
func runSuite(t *testing.T, s *stack, usher string) {
	const killAfter = 10 // tests
	var skipped []string
	for _, names := range local {
		skipped = append(skipped, strings.Fields(names)...)
	}
	project := harness.Project(t)
	assert.Subset(t, suiteTests(t), skipped, "each test that is left out exists")

	tests := exec.CommandContext(t.Context(), "go", slices.Concat([]string{
		"test", "-vet=off", "-json", "-count=1", "-parallel=6", "-timeout=20m", "-skip", "^(" + strings.Join(skipped, "|") + ")$",
	}, suite)...)
	tests.Dir, tests.Stderr = project, t.Output()
	tests.Env = append(os.Environ(), harness.UsherVariable+"="+usher, "TRIPLANE_E2E_BINARY="+s.path("triplane"))
	stdout, err := tests.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, tests.Start())

	passed, said := 0, map[string]string{}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var event struct{ Action, Test, Output string }
		require.NoError(t, json.Unmarshal(lines.Bytes(), &event))
		test, _, isPart := strings.Cut(event.Test, "/")
		said[test] += event.Output
		switch {
		case isPart:
		case event.Action == "fail", event.Action == "skip":
			t.Error(said[test])
		case event.Action == "pass" && test != "":
			if passed++; passed == killAfter {
				killLeader(t, s)
			}
		}
	}
	require.NoError(t, tests.Wait())
	t.Logf("%d tests passed, %d of them after the kill; %d need a server of their own", passed, passed-killAfter, len(skipped))
	assert.Greater(t, passed, 2*killAfter)
}

// suiteTests reads their names from the source, since `go test -list` would link each package once more.
func suiteTests(t *testing.T) (names []string) {
	declared := regexp.MustCompile(`(?m)^func (Test\w+)`)
	for _, dir := range suite {
		files, err := filepath.Glob(filepath.Join(harness.Project(t), dir, "*_test.go"))
		require.NoError(t, err)
		for _, file := range files {
			for _, match := range declared.FindAllStringSubmatch(read(t, file), -1) {
				names = append(names, match[1])
			}
		}
	}
	return names
}

// killLeader kills the node whose loss hurts most, the one that takes the executors' leases, at a moment when
// a sandbox is open.
func killLeader(t *testing.T, s *stack) {
	streams := s.streams(t, "nats-1")
	leases := slices.IndexFunc(streams, func(s stream) bool { return s.Name == string(bus.Leases) })
	require.GreaterOrEqual(t, leases, 0)
	node := "nats-" + strings.TrimPrefix(streams[leases].Cluster.Leader, "n")
	executors := s.containers(t, "executor")
	eventually(t, "a sandbox is open", func() error {
		for _, c := range executors {
			if journals, _ := filepath.Glob(c.path("/var/lib/triplane/executors/*/native/boxes/*")); len(journals) > 0 {
				return nil
			}
		}
		return os.ErrNotExist
	})
	s.compose(t, "kill", node)
	t.Logf("killed %s", node)
	t.Cleanup(func() { assert.False(t, s.containers(t, node)[0].State.Running, "%s stayed dead", node) })
}
