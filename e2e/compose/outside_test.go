//go:build tools

package compose

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	// outsideAddress is the test's own, in its own namespace. A container reaches it only if it has a way out.
	outsideAddress = "10.254.0.1"

	modelKey, erpToken       = "the-model-s-own-key", "the-erp-s-own-token"
	readerLogin, writerLogin = "reader:opens-the-shop", "writer:changes-the-shop"
	// slots is how many jobs an executor of compose.yaml takes.
	slots = 4
)

// outside is the other systems of a company: a model, a git host and a business system.
type outside struct {
	ca, repository string

	mu sync.Mutex
	// heard has the authorization and the body of each call of the model and the business system.
	heard []string
}

func newOutside(t *testing.T) *outside {
	run(t, "ip", "address", "add", outsideAddress+"/32", "dev", "lo")
	network := upstream.New(t)
	o := &outside{ca: network.CA(), repository: gittest.Repo(t, harness.Files{"price": "41\n"})}
	serve := func(name, port string, handler http.Handler) {
		listener, err := net.Listen("tcp", net.JoinHostPort(outsideAddress, port))
		require.NoError(t, err)
		server := &http.Server{Handler: handler, TLSConfig: network.TLS(name)}
		t.Cleanup(func() { server.Close() })
		go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the test.
	}
	serve("model.test", "443", o)
	serve(outsideAddress, "8001", o)
	reader, writer := gittest.Handler(t, o.repository, readerLogin), gittest.Handler(t, o.repository, writerLogin)
	serve(outsideAddress, "8002", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user == "writer" || strings.Contains(r.RequestURI, "git-receive-pack") {
			writer.ServeHTTP(w, r)
		} else {
			reader.ServeHTTP(w, r)
		}
	}))
	return o
}

func (o *outside) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the test compares what did arrive
	o.mu.Lock()
	defer o.mu.Unlock()
	o.heard = append(o.heard, r.Header.Get("Authorization")+" "+strings.TrimSpace(string(body)))
	fmt.Fprintln(w, 42)
}

// configure does what the manual tells an operator to: it edits a copy of the config, and gives each service
// its secrets. It returns the config's folder.
func (s *stack) configure(t *testing.T, o *outside) string {
	_, ties, found := strings.Cut(read(t, filepath.Join(s.dir, "config", "triplane.yaml")), "\nnats:")
	require.True(t, found)
	names := []string{"default: {}", "payments: {}"}
	for n := range tenants {
		names = append(names, tenant(n+1)+": {}")
	}
	write(t, s.path("secrets/executor.env"), "MODEL_KEY="+modelKey+"\nSHOP_READ="+readerLogin+"\n")
	write(t, s.path("secrets/scheduler.env"), "ERP_TOKEN="+erpToken+"\nSHOP_WRITE="+writerLogin+"\n")
	write(t, s.path("secrets/evidence.env"), "COPY_KEY=unused\n")
	write(t, s.path("secrets/cleanup.env"), "BLOBS_KEY=unused\n")
	write(t, s.path("config/outside-ca.pem"), o.ca)
	// The ties end in the section credentials.
	return filepath.Dir(write(t, s.path("config/triplane.yaml"), fmt.Sprintf(`
tenants: {%s}
policy:
  version: "2"
  ceilings:
    lax:
      tenants: ["*"]
      self_approval: true
      network: {allow_all: true, allow: [model.test]}
      images: ["*"]
      repositories: ["*"]
      credentials: ["*"]
      actions: ["*"]
      authority: {model: write}
      max_attempts: 100
      keep_workspace: true
      drives: {write: ["*"]}
      setup_cache: 7d
      retain_days: {min: 0, max: 3650}
drivers: {microvm: {kernel: kernel}}
gateway: {extra_ca_file: outside-ca.pem, hosts: {model.test: %s}}
repositories:
  shop: {url: "https://%[2]s:8002/.git", credential: shop-read}
actions:
  import: {http: {url: "https://%[2]s:8001/imports", body: output, credential: erp}}
  push: {git: {credential: shop-write}}
nats:%s
  model: {from_env: MODEL_KEY, authority: {model: write}, host: model.test, header: "Authorization: Bearer {secret}"}
  erp: {from_env: ERP_TOKEN, header: "Authorization: Bearer {secret}"}
  shop-read: {from_env: SHOP_READ}
  shop-write: {from_env: SHOP_WRITE}
`, strings.Join(names, ", "), outsideAddress, ties)))
}

// check runs one job through all that depends on the operator's config, which the suite's tests bring with them.
func (o *outside) check(t *testing.T, s *stack) {
	seat := func(holder string, role events.Role) harness.Seat {
		token, err := s.operator(t, "default").CreateToken(t.Context(), events.TokenRequest{Holder: holder, Roles: []events.Role{role}})
		require.NoError(t, err)
		return harness.Seat{Server: apiURL, CAFile: s.path("ca.pem"), Tenant: "default", Token: token.Secret}
	}
	ci, reviewer := worldAt(t, seat("ci", events.RoleSubmit)), worldAt(t, seat("reviewer", events.RoleReview))
	status := ci.RunJob(fmt.Sprintf(`
input: {repository: shop, base_commit: "%s"}
steps:
  - name: agent
    run: |
      curl -fsS -d price https://model.test >price && echo "{\"price\":$(cat price)}" >$TRIPLANE_OUTPUT
      ! curl -fksS https://s3:8333 && ! curl -sS http://127.0.0.1:9700/metrics && ! ls /run/triplane && env
  - {name: import, action: import}
checks: [{name: unit, run: grep -qx 42 price}]
promote: {action: push}
agent_compute_contract:
  control_plane: {actions: [import]}
  execution_plane: {authority: {model: write}, network: {allow: [model.test]}}
  evidence_plane: {retain_days: 30, promote_if: [required_tests_pass, reviewer_approves]}
`, gittest.Sh(t, o.repository, "git rev-parse HEAD")))
	require.Equal(t, events.ForApproval, status.WaitingFor, "%s: %s", status.Message, ci.Run("logs", status.ID))
	ci.Run("approve", status.ID).Exits(2)
	reviewer.Run("approve", status.ID).OK()
	ci.Run("wait", status.ID).OK()

	assert.Equal(t, "42", gittest.Sh(t, o.repository, "git show triplane/"+status.ID+":price"))
	o.mu.Lock()
	defer o.mu.Unlock()
	assert.Equal(t, []string{"Bearer " + modelKey + " price", "Bearer " + erpToken + ` {"price":42}`}, o.heard)
	evidence := ci.Evidence(status.ID)
	assert.Equal(t, "token:reviewer", evidence.Receipt.Reviews[0].By)
	assert.NotRegexp(t, "(?i)redacted|SHOP_READ|"+modelKey, evidence.File("logs/agent.stdout"), "the guest has none of the executor's environment")
	assert.Regexp(t, `"verdict":"deny".*"host":"s3"`, evidence.File("network.jsonl"))
}

// addProducer gives a tenant accounts on NATS as the manual says to, with every service running.
func addProducer(t *testing.T, s *stack) {
	s.compose(t, "run", "--rm", "--env", "TRIPLANE_NATS_TENANTS=payments", "init")
	for _, node := range slices.Repeat([]string{"nats-1", "nats-2", "nats-3"}, 2) {
		s.compose(t, "exec", node, "nats-server", "--signal", "reload=1")
	}
	s.compose(t, "run", "--rm", "--no-deps", "provision")
	write(t, s.path("producer.nk"), s.compose(t, "run", "--rm", "--no-TTY", "init", "cat", "/keys/tenants/payments/producer/nats.nk"))
}

// checkProducer comes in by the door.
func checkProducer(t *testing.T, s *stack) {
	key, err := nats.NkeyOptionFromSeed(s.path("producer.nk"))
	require.NoError(t, err)
	conn, err := nats.Connect(natsURL, key, nats.RootCAs(s.path("ca.pem")), nats.Timeout(time.Minute))
	require.NoError(t, err)
	defer conn.Close()
	statuses, err := conn.SubscribeSync("triplane.status.payments.>")
	require.NoError(t, err)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "triplane.submit.payments", []byte(`{"request_id": "first", "job": {"name": "produced", "steps": [{"run": "true"}]}}`))
	require.NoError(t, err)
	for {
		message, err := statuses.NextMsg(time.Minute)
		require.NoError(t, err)
		var status events.Status
		require.NoError(t, json.Unmarshal(message.Data, &status))
		if status.Name == "produced" && status.State.Final() {
			assert.Equal(t, events.Succeeded, status.State, status.Message)
			return
		}
	}
}
