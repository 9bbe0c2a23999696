//go:build tools

package producers

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/porttest"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// stock is a deployment as `triplane init` writes it, on a nats-server that Triplane did not build.
type stock struct {
	*harness.World
	url string
}

func newStock(t *testing.T, webhook string) stock {
	w := harness.New(t)
	port := fmt.Sprint(porttest.Reserve(t).Port())
	w.Run("init", "site", "--tenant", "acme", "--tenant", "globex", "--node", "localhost:"+port).OK()
	w.Setenv("WEBHOOK_SECRET", secret)
	w.Setenv("TRIPLANE_CONFIG", w.Write("site/triplane.yaml", strings.NewReplacer(
		"credentials:\n", "credentials:\n  signing: {from_env: WEBHOOK_SECRET}\n",
		"  \"globex\":\n", "  globex:\n    webhooks: [{name: ci, credential: signing, url: '"+webhook+"'}]\n",
	).Replace(w.Read("site/triplane.yaml"))))
	server := w.Launch(w.Program("nats-server", "-c", "site/nats/n1/server.conf"))
	t.Cleanup(server.Kill)
	server.Await("Server is ready")
	w.Run("provision").OK()
	return stock{World: w, url: "tls://localhost:" + port}
}

// as starts a program with the variables of the example's README.
func (s stock) as(tenant, user, program string, args ...string) *harness.Process {
	command := s.Program(program, args...)
	command.Env = append(command.Env, "NATS_URL="+s.url, "NATS_CA="+s.Path("site/ca.pem"), "NATS_TIMEOUT="+s.Patience.String(),
		"NATS_NKEY="+s.Path(filepath.Join("site/tenants", tenant, user, "nats.nk")), "TRIPLANE_TENANT="+tenant)
	return s.Launch(command)
}

// installExample keeps the tester's own environment, where npm's registry and cache are set.
func installExample(t *testing.T, w *harness.World) {
	source := filepath.Join(harness.Project(t), "examples", "nats-node")
	entries, err := os.ReadDir(source)
	require.NoError(t, err)
	for _, entry := range entries {
		if !entry.IsDir() {
			w.Write(entry.Name(), w.Read(filepath.Join(source, entry.Name())))
		}
	}
	require.NotContains(t, w.Read("package-lock.json"), `"resolved"`, "the lock file must not tie anybody to one registry")
	for _, args := range [][]string{{"ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"}, {"run", "check"}} {
		npm := exec.CommandContext(t.Context(), "npm", args...)
		npm.Dir = w.Dir
		said, err := npm.CombinedOutput()
		require.NoError(t, err, "%s", said)
	}
}

func TestToolPublicClientsWorkWithAStockServer(t *testing.T) {
	t.Parallel()
	var told sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		event, err := client.VerifyWebhook(r, secret)
		assert.NoError(t, err)
		assert.Equal(t, "globex", event.Data.Tenant)
		told.Store(event.Data.ID, event)
	}))
	t.Cleanup(receiver.Close)
	s := newStock(t, receiver.URL)
	installExample(t, s.World)

	early := s.as("acme", "producer", "node", "producer.js", "early", "job.yaml")
	early.Await("the request is stored")
	early.Kill()
	for _, service := range []string{"scheduler", "evidence", "cleanup", "executor", "intake"} {
		s.Serve(service)
	}

	jobs := []string{withNode(t, s), withTheNATSCommand(t, s)}

	// The request was sent while no service ran, and its producer did not stay for the answer.
	jobs = append(jobs, harness.JSON[events.Reply](s.as("acme", "producer", "node", "producer.js", "early").Wait().Exits(0)).JobID)

	theirs := harness.JSON[events.Reply](s.as("globex", "producer", "node", "producer.js", "greet-1", "job.yaml").Wait().Exits(0)).JobID
	own, other := s.as("acme", "dashboard", "node", "subscriber.js"), s.as("globex", "dashboard", "node", "subscriber.js")
	defer own.Kill()
	defer other.Kill()
	other.Await(theirs)
	for _, job := range jobs {
		own.Await(job)
		assert.NotContains(t, other.Stdout(), job)
	}
	assert.NotContains(t, own.Stdout(), theirs)
	s.Eventually("intake's own NATS user has served the webhook", func() bool {
		_, ok := told.Load(theirs)
		return ok
	})
}

func withNode(t *testing.T, s stock) (job string) {
	produce := func(code int, args ...string) events.Reply {
		return harness.JSON[events.Reply](s.as("acme", "producer", "node", append([]string{"producer.js"}, args...)...).Wait().Exits(code))
	}
	reply := produce(0, "greet-1", "job.yaml")
	assert.Regexp(t, reply.JobID+` \d+ succeeded\n$`, s.as("acme", "dashboard", "node", "subscriber.js", reply.JobID).Wait().OK())
	assert.Equal(t, "hello, world\n", s.Run("logs", reply.JobID, "greet", "--tenant", "acme").OK())
	assert.Equal(t, reply, produce(0, "greet-1", "job.yaml"))

	s.Write("typo.yaml", "stpes: []")
	assert.Equal(t, events.Conflict, produce(1, "greet-1", "typo.yaml").Error.Code)
	assert.Equal(t, reply, produce(0, "greet-1"))
	assert.Contains(t, produce(1, "typo", "typo.yaml").Error.Message, `did you mean "steps"`)
	return reply.JobID
}

func withTheNATSCommand(t *testing.T, s stock) (job string) {
	nats := func(args ...string) harness.Result { return s.as("acme", "producer", "nats", args...).Wait() }
	assert.Contains(t, nats("request", "triplane.submit.acme", `{"request_id": "greet-2", "job": {"steps": [{"run": "echo hello"}]}}`).OK(), `"seq"`)
	var found harness.Result
	s.Eventually("the answer is stored", func() bool {
		found = nats("stream", "get", "TRIPLANE_REPLIES", "--last-for", "triplane.reply.acme.greet-2", "--json")
		return found.Code == 0
	})
	data, err := base64.StdEncoding.DecodeString(harness.JSON[struct{ Data string }](found).Data)
	require.NoError(t, err)
	job = decode[events.Reply](t, data).JobID
	require.NotEmpty(t, job, "%s", data)

	dashboard := s.as("acme", "dashboard", "nats", "subscribe", "--stream", "TRIPLANE_STATUS", "--last-per-subject", "--raw", "triplane.status.acme.*")
	defer dashboard.Kill()
	s.Eventually("the dashboard shows the job's end", func() bool {
		for line := range strings.Lines(dashboard.Stdout()) {
			if strings.Contains(line, job) && strings.Contains(line, `"state":"succeeded","phase":"done"`) {
				return true
			}
		}
		return false
	})
	return job
}
