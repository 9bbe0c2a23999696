package review

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestWhatAnHTTPActionSends(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t, reply{status: http.StatusOK, body: `{"rate":1.1}`}, reply{status: http.StatusOK, body: "plain words"}, reply{status: http.StatusNoContent})
	w := up(t, fmt.Sprintf(`
actions:
  inputs: {http: {url: "%s/inputs/{input.shop}?job={job}"}}
  output: {http: {url: %[1]s/output, body: output}}
  reply: {http: {url: %[1]s/reply, body: {reply: quote}}}
  artifact: {http: {url: %[1]s/artifact, body: {artifact: out/feed.bin}}}
`, erp.url))
	id := w.Submit(`
agent_compute_contract: {control_plane: {actions: [inputs, output, reply]}}
input: {shop: "a/b c&d"}
steps:
  - {name: quote, action: inputs}
  - name: build
    run: mkdir out; printf '\000\377 feed' >out/feed.bin; echo '{"rows":2}' >"$TRIPLANE_OUTPUT"
  - {name: announce, action: output}
  - {name: echo, action: reply}
  - name: read
    run: cd "$TRIPLANE_RESULTS"; cat quote.json announce.json echo.json
artifacts: [out]
promote: {action: artifact}
`)
	succeeds(t, w, id)
	evidence := w.Evidence(id)
	assert.Equal(t, `{"rate":1.1}"plain words"null`, evidence.File("logs/read.stdout"))

	got := erp.received()
	require.Len(t, got, 4)
	require.Equal(t, "done done done done", outcomes(evidence.Receipt.Actions))
	for i, want := range []struct{ path, key, kind, body string }{
		{"/inputs/a%2Fb%20c%26d?job=" + id, id + "-quote", "application/json", `{"shop":"a/b c&d"}`},
		{"/output", id + "-announce", "application/json", `{"rows":2}`},
		{"/reply", id + "-echo", "application/json", `{"rate":1.1}`},
		{"/artifact", id, "application/octet-stream", "\x00\xff feed"},
	} {
		p, intent := got[i], evidence.Receipt.Actions[i].Intent
		assert.Equal(t, []string{want.path, want.key, want.kind, id}, []string{p.path, p.key(), p.header.Get("Content-Type"), p.header.Get("Triplane-Job")})
		if want.kind == "application/json" {
			assert.JSONEq(t, want.body, p.body)
		} else {
			assert.Equal(t, want.body, p.body)
		}
		assert.Equal(t, []string{erp.url + p.path, p.key(), events.BlobOf([]byte(p.body)).Digest, p.header.Get("Triplane-Evidence")},
			[]string{intent.Target, intent.Key, intent.Body, intent.Evidence}, "the receipt says what arrived")
		assert.Contains(t, append(seals(t, w, evidence), evidence.Digest), intent.Evidence)
	}
}

func TestAFunctionNeedsNoExecutor(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t)
	w := harness.New(t)
	w.Configure(fmt.Sprintf(`
actions:
  transform: {http: {url: %s/transform, body: {reply: order}}}
  store: {http: {url: %[1]s/store, body: {reply: shaped}}}
`, erp.url))
	for _, service := range harness.Services {
		if service != "executor" {
			w.Serve(service)
		}
	}
	const function = "agent_compute_contract:\n  execution_plane: {runtime: function}\n  control_plane: {actions: [transform]}\n"
	assert.Contains(t, refusedJob(t, w, function+"steps: [{run: 'true'}]"), "function")
	assert.Contains(t, refusedJob(t, w, function+"steps: [{sleep: 1s}]\nchecks: [{run: 'true'}]"), "function")

	id := w.Submit(function + "steps: [{name: order, wait_for: order}, {name: shaped, action: transform}]\npromote: {action: store}")
	w.Run("signal", id, "order", `{"sku":"A1"}`).OK()
	succeeds(t, w, id)
	require.Equal(t, []string{"/transform", "/store"}, erp.paths())
	assert.JSONEq(t, `{"sku":"A1"}`, erp.received()[0].body)
	assert.JSONEq(t, accept.body, erp.received()[1].body)
	assert.Empty(t, w.Evidence(id).Run.Attempts)
}

func TestOnlyTheSchedulerHasAnActionsCredential(t *testing.T) {
	t.Parallel()
	const token, password = "erp-token-0f6c1d2b9a", "git-password-77e1c0aa"
	erp := newReceiver(t, reply{status: http.StatusOK, body: `{"you sent":"` + token + `"}`}, reply{status: http.StatusForbidden, body: "no such token: " + token})
	secure := httptest.NewTLSServer(erp)
	t.Cleanup(secure.Close)
	w := harness.New(t)
	newShop(w, shop)
	w.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	w.Configure(fmt.Sprintf(`
gateway: {extra_ca_file: ./ca.pem}
credentials:
  erp: {from_env: ERP_TOKEN, header: "X-Token: {secret}"}
  git: {from_env: GIT_PASSWORD, basic_user: bot}
actions:
  import: {http: {url: %s, credential: erp}}
  push: {git: {url: %q, credential: git}}
`, secure.URL, newRemote(t, w, "bot:"+password).url))
	var others []*harness.Process
	for _, service := range harness.Services {
		if service != "scheduler" {
			others = append(others, w.Serve(service))
		}
	}
	w.Setenv("ERP_TOKEN", token)
	w.Setenv("GIT_PASSWORD", password)
	scheduler := w.Serve("scheduler")
	w.Setenv("ERP_TOKEN", "")
	w.Setenv("GIT_PASSWORD", "")

	id := w.Submit("agent_compute_contract: {control_plane: {actions: [import]}}" + fix + `
  - {name: post, action: import}
  - {name: look, run: env; cat "$TRIPLANE_RESULTS/post.json"}
promote: {action: push}
`)
	succeeds(t, w, id)
	assert.Equal(t, token, erp.received()[0].header.Get("X-Token"))
	assert.Contains(t, branches(w), "triplane/"+id)
	assert.Contains(t, w.Evidence(id).File("logs/look.stdout"), `{"you sent":"`)
	assert.Contains(t, ends(t, w, w.Submit(promotes("import")), events.ReasonActionFailed).Message, "no such token")

	for _, server := range append(others, scheduler) {
		server.Kill() // while they run, files come and go
	}
	stored := gittest.Read(t, w.Data)
	stored["the scheduler's log"] = scheduler.Stderr()
	for name, content := range stored {
		assert.False(t, strings.Contains(content, token) || strings.Contains(content, password), "%s holds a secret", name)
	}
}

func TestAJobIsRefusedIfItsActionCouldNotWork(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t)
	w := harness.New(t)
	newShop(w, shop)
	w.Configure(fmt.Sprintf(`
repositories: {acme/shop: {url: ./origin/.git}}
actions:
  push: {git: {url: ./origin/.git, branch: "fix/{input.ticket}"}}
  home: {git: {branch: "triplane/{job}"}}
  elsewhere: {git: {url: ./other.git}}
  feed: {http: {url: %s, body: {artifact: feed.json}}}
  output: {http: {url: %[1]s, body: output}}
  reply: {http: {url: %[1]s, body: {reply: quote}}}
`, erp.url))
	w.Up()
	const git = "source: {git: ./shop}\n"
	for job, why := range map[string]string{
		promotes("fed"):           `did you mean "feed"`,
		"steps: [{action: feed}]": "control_plane.actions",
		promotes("feed"):          "sends the artifact feed.json",
		promotes("output"):        "sends the job's output",
		promotes("reply"):         "what the step quote received",
		promotes("push") + git:    "needs the input ticket",
		promotes("home") + git:    "the operator lists none",
		promotes("push") + git + "input: {ticket: a..b}":               "fix/a..b",
		promotes("push") + "source: {dir: ./shop}\ninput: {ticket: 1}": "only a git source",
		promotes("elsewhere") + "input: {repository: acme/shop}":       "another repository",
	} {
		assert.Contains(t, refusedJob(t, w, job), why)
	}

	// That a step will write a file cannot be known beforehand.
	absent := w.Submit("steps: [{run: 'true'}]\nartifacts: [feed.json]\npromote: {action: feed}")
	assert.Contains(t, ends(t, w, absent, events.ReasonActionFailed).Message, "has no artifacts/feed.json")
	assert.Empty(t, erp.received())

	for config, why := range map[string]string{
		"actions: {a: {http: {url: 'http://{input.host}/'}}}": "fixed host",
		"actions: {a: {git: {branch: '{jobs}'}}}":             "stands for nothing",
		"actions: {a: {git: {branch: b}, undo: a}}":           "must name an http action",
		"actions: {a: {git: {credential: c}}}\ncredentials: {c: {from_env: C, host: git.test, authority: {repository: write}}}": "executors hold it",
	} {
		assert.Contains(t, w.Run("validate", "job.yaml", "--config", w.Write("bad.yaml", config)).Exits(2).Stderr, why)
	}
}
