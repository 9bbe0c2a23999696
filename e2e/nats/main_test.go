// Package nats runs deployments as `triplane init` writes them.
package nats

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/porttest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// site is a deployment with the tenants default and globex and one that has no accounts, whose config uses every feature that has subjects.
type site struct {
	*harness.World
	t    *testing.T
	urls []string
	// hooks and imports count the calls of a webhook and of an action.
	hooks, imports atomic.Int64
}

func newSite(t *testing.T, nodes int) *site {
	s := &site{World: harness.New(t), t: t}
	args := []string{"init", ".", "--tenant", "default,globex"}
	for range nodes {
		node := fmt.Sprint("localhost:", porttest.Reserve(t).Port())
		s.urls = append(s.urls, "tls://"+node)
		args = append(args, "--node", fmt.Sprint(node, ":", porttest.Reserve(t).Port()))
	}
	s.Run(args...).OK()

	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/hook":
			s.hooks.Add(1)
		case r.Method == http.MethodPost:
			s.imports.Add(1)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(outside.Close)
	s.Setenv("HOOK_SECRET", "whsec_dGhpcyBzZWNyZXQgaXMgZm9yIHRlc3RzIG9ubHk=")
	s.Configure(strings.NewReplacer(
		"credentials:\n", "credentials:\n  hook: {from_env: HOOK_SECRET}\n",
		"\"default\":\n    limits: {", "default:\n    webhooks: [{name: ci, url: "+outside.URL+"/hook, credential: hook}]\n    limits: {rate: 1000/s, ",
		"\ntenants:\n", "\ntenants:\n  http-only: {}\n",
		"    standard:\n", "    standard:\n      self_approval: true\n      actions: [import]\n",
	).Replace(s.Read("triplane.yaml")) + `
history: {keep_recent: 1, archive_after: 3s}
actions: {import: {http: {url: "` + outside.URL + `/imports", body: inputs, reconcile: "` + outside.URL + `/imports/{key}"}}}
`)
	return s
}

// login is all that a producer or a dashboard needs: the address, and its own folder.
func (s *site) login(tenant, role string) jetstream.JetStream {
	home := s.Path("tenants/" + tenant + "/" + role)
	key, err := nats.NkeyOptionFromSeed(home + "/nats.nk")
	require.NoError(s.t, err)
	conn, err := nats.Connect(strings.Join(s.urls, ","), key, nats.RootCAs(home+"/ca.pem"), nats.Timeout(s.Patience))
	require.NoError(s.t, err)
	s.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(s.t, err)
	return js
}

// stored waits for the last message on a subject, and decodes it.
func stored[T any](s *site, js jetstream.JetStream, name, subject string, wanted func(T) bool) (document T) {
	s.t.Helper()
	s.Eventually(subject+" is as wanted", func() bool {
		stream, err := js.Stream(s.t.Context(), name)
		if err != nil {
			return false
		}
		msg, err := stream.GetLastMsgForSubject(s.t.Context(), subject)
		return err == nil && json.Unmarshal(msg.Data, &document) == nil && wanted(document)
	})
	return document
}

// produce submits a job on NATS, and returns its id.
func (s *site) produce(tenant, request, step string) string {
	s.t.Helper()
	js := s.login(tenant, "producer")
	s.Eventually("the request is stored", func() bool {
		_, err := js.Publish(s.t.Context(), events.SubmitSubject(tenant), []byte(`{"request_id": "`+request+`", "job": {"steps": [`+step+`]}}`))
		return err == nil
	})
	reply := stored(s, js, "TRIPLANE_REPLIES", events.ReplySubject(tenant, request), func(events.Reply) bool { return true })
	require.Nil(s.t, reply.Error)
	return reply.JobID
}

// tour has every service do each kind of work, so that a right which one lacks shows.
func (s *site) tour() {
	t := s.t
	dashboard := s.login("globex", "dashboard")
	live, err := dashboard.Conn().SubscribeSync("triplane.status.globex.*")
	require.NoError(t, err)
	require.NoError(t, dashboard.Conn().Flush())
	produced := s.produce("globex", "first", `{"run": "true"}`)
	ctx, cancel := context.WithTimeout(t.Context(), s.Patience)
	defer cancel()
	for status := (events.Status{}); !status.State.Final(); {
		msg, err := live.NextMsgWithContext(ctx)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(msg.Data, &status))
		require.Equal(t, produced, status.ID)
	}

	token := harness.JSON[struct{ ID string }](s.Run("token", "create", "ci", "--role", "submit", "--json").Exits(0))
	s.Run("token", "list").OK()
	s.Run("token", "revoke", token.ID).OK()

	api := s.Client()
	link, err := api.SignInLink(ctx)
	require.NoError(t, err)
	_, err = api.SignIn(ctx, events.SignIn{Link: link.Code})
	require.NoError(t, err)
	_, err = api.Overview(ctx, time.Hour)
	require.NoError(t, err)

	reviewed := s.RunJob(`
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}
steps: [{name: nap, sleep: 10ms}, {name: work, run: echo done}]
promote: {action: import}`)
	require.Equal(t, events.Waiting, reviewed.State, reviewed.Message)
	s.Run("approve", reviewed.ID, "--digest", reviewed.EvidenceDigest).OK()
	require.Equal(t, events.Succeeded, s.Await(reviewed.ID, harness.Final).State)
	assert.EqualValues(t, 1, s.imports.Load())
	s.Run("evidence", "hold", reviewed.ID, "--reason", "a dispute").OK()
	s.Run("evidence", "export", reviewed.ID, "bundle").OK()
	s.Run("verify", "bundle", "--key", "evidence.pub").OK()
	assert.Equal(t, s.Read("evidence.pub"), s.Run("key").OK())

	held := s.Submit("steps: [{name: held, run: echo live; " + harness.Hold + "}]")
	s.AwaitOutput(held, "held", "live")
	executor := harness.JSON[[]events.Executor](s.Run("executors", "--json").Exits(0))[0].Name
	s.Run("executors", "drain", executor, "--hand-back").OK()
	s.Run("cancel", held).OK()
	require.Equal(t, events.Cancelled, s.Await(held, harness.Final).State)
	s.Run("executors", "resume", executor).OK()
	s.Run("dead-letters", "list").OK()

	s.Write("saved/config.json", `{"os": "linux", "architecture": "amd64"}`)
	s.Write("saved/manifest.json", `[{"Config": "config.json", "RepoTags": ["empty:1"]}]`)
	s.Run("image", "import", "saved").OK()
	s.Run("image", "prune").OK()
	s.Run("image", "rm", "empty:1").OK()

	s.Eventually("a webhook is called", func() bool { return s.hooks.Load() > 0 })
	s.Eventually("an archived job leaves its dashboard", func() bool {
		stream, err := dashboard.Stream(t.Context(), "TRIPLANE_STATUS")
		return err == nil && stream.CachedInfo().State.Msgs == 0
	})
	assert.Contains(t, s.Run("list", "--tenant", "globex").OK(), produced)
}

func requireNoViolation(t *testing.T, servers ...*harness.Process) {
	t.Helper()
	for _, server := range servers {
		for line := range strings.Lines(server.Stderr()) {
			require.NotContains(t, line, "Violation", "%s", server)
		}
	}
}
