//go:build linux && tools

package pool

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// cdn serves several names at one address, and notes what reaches it.
type cdn struct {
	mu   sync.Mutex
	seen []string
}

func (c *cdn) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = append(c.seen, strings.TrimSpace(fmt.Sprintf("%s %s%s %s", r.Method, r.Host, r.RequestURI, r.Header.Get("Authorization"))))
}

func (c *cdn) take() (seen []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen, c.seen = c.seen, nil
	return seen
}

func (c cloud) addCDN() *cdn {
	hosts := &cdn{}
	c.vercel.AddHost(hosts, "api.model.test", "docs.test", "a.wild.test", "evil.test")
	c.vercel.AddHost(hosts, "192.0.2.7")
	return hosts
}

// get prints the status of a request, or 000 if there was no connection.
const get = `get() { curl -s -o /dev/null -m 20 --path-as-is -w '%{http_code} ' "$@" || true; }; `

func TestToolAJobHasItsNetworkAndHonestEvidence(t *testing.T) {
	c := newCloud(t, standin.Options{DownRegions: []string{"iad1"}}, "plan: pro, failover_regions: [fra1]")
	hosts := c.addCDN()
	faults := []*standin.Injected{
		c.vercel.Inject(standin.Fault{Kind: standin.DropAnswer, Op: standin.OpCreate}),
		c.vercel.Inject(standin.Fault{Kind: standin.FailBefore, Op: standin.OpPolicy}),
		c.vercel.Inject(standin.Fault{Kind: standin.RateLimited, Op: standin.OpDelete}),
	}
	c.Write("shop/old.txt", "old\n")
	e := c.succeeds(t, `
source: {dir: shop}
agent_compute_contract:
  execution_plane:
    isolation: microvm
    authority: {model: write}
    network: {allow: [api.model.test, {host: docs.test, methods: [GET], paths: ["/open/**"]}, "*.wild.test", 192.0.2.7]}
steps:
  - name: agent
    run: |
      `+get+`
      echo "$MODEL_KEY" >key.txt
      get -d hi https://api.model.test/v1/chat; get https://api.model.test/admin; get -H 'Host: evil.test' https://api.model.test/fronted
      get https://docs.test/open/a; get -d hi https://docs.test/open/a; get https://docs.test/open/../closed
      get https://a.wild.test/; get -H 'Host: evil.test' https://a.wild.test/
      get https://evil.test/; get http://192.0.2.7/
  - name: narrowed
    network: [192.0.2.7]
    run: |
      `+get+`get https://api.model.test/v1/chat; get https://evil.test/
checks:
  - name: offline
    run: |
      `+get+`test -s key.txt; get http://192.0.2.7/
`)
	assert.Equal(t, "200 200 200 200 403 403 200 403 000 200 ", e.File("logs/agent.stdout"))
	assert.Equal(t, "000 000 000 ", e.File("logs/narrowed.stdout")+e.File("logs/offline.stdout"))
	assert.Equal(t, []string{
		"POST api.model.test/v1/chat Bearer " + modelKey, "GET api.model.test/admin", "GET api.model.test/fronted",
		"GET docs.test/open/a", "GET a.wild.test/", "GET 192.0.2.7/",
	}, hosts.take())
	assert.NotContains(t, c.vercel.Lookups(), "evil.test")
	assert.Contains(t, e.File("patch.diff"), "+++ b/key.txt")
	for _, r := range c.vercel.Requests() {
		assert.True(t, r.Op == standin.OpPolicy || !strings.Contains(string(r.Body), modelKey), "the secret is in a request to %s", r.Op)
	}
	for _, fault := range faults {
		assert.Equal(t, 1, fault.Fired())
	}

	assert.Equal(t, []contract.Item{contract.DeniedNetworkAttempts}, e.Run.Unobserved)
	assert.Equal(t, "Vercel was given the secrets of these credentials, to add to requests: model-key", risk(e, "secrets_at_provider"))
	assert.Equal(t, "Vercel ran a sandbox in fra1, and not in iad1", risk(e, "provider_failover"))
	assert.Contains(t, e.Risks(), "denials_unobserved")
	assert.Contains(t, risk(e, "driver_caveat"), "not told to refuse private addresses")
	agent, check := e.Run.Commands[0].Remote, e.Run.Commands[2].Remote
	assert.Contains(t, agent.Image, "@sha256:")
	assert.NotEqual(t, agent.VM, check.VM)
	assert.Empty(t, check.Credentials)
	assert.Empty(t, c.vercel.Remains())
}

func TestToolAnOpenSandboxIsNarrowedStoppedAndResumed(t *testing.T) {
	c := newCloud(t, standin.Options{}, "runtime: node24")
	hosts := c.addCDN()
	c.Up()
	job := c.Write("open.yaml", plane("persistent: true, network: {initial: allow_all}")+`
sandbox:
  key: desk
  on_create: [{run: echo created >>log}]
  on_resume: [{run: echo resumed >>log}]
steps: [{name: work, open: true}]
`)
	id := strings.TrimSpace(c.Run("sandbox", "open", job).OK())
	sh := func(script string, flags ...string) string {
		return c.Run(append(append([]string{"sandbox", "exec", id}, flags...), "--", "sh", "-c", get+script)...).OK()
	}
	assert.Equal(t, "200 200 ", sh("get https://docs.test/; get https://evil.test/"))
	sh("echo $$ >/tmp/pid; exec sleep 900", "-d")
	const alive = `if kill -0 "$(cat /tmp/pid)" 2>/dev/null; then echo alive; fi`
	c.Eventually("the background command runs", func() bool { return sh(alive) == "alive\n" })

	c.Run("sandbox", "network", id, "--only", "docs.test").OK()
	assert.Equal(t, "200 000 ", sh("get https://docs.test/; get https://evil.test/; "+alive))
	c.Run("sandbox", "stop", id).OK()
	c.Eventually("nothing is billed", func() bool { return len(c.vercel.Remains()) == 0 })
	assert.Equal(t, "000 created\nresumed\n", sh("get https://evil.test/; cat log"))
	c.Run("sandbox", "close", id).OK()

	require.Equal(t, events.Succeeded, c.Await(id, harness.Final).State)
	assert.Len(t, hosts.take(), 3)
	assert.Contains(t, c.Evidence(id).File("events.jsonl"), "the network was narrowed, which on Vercel ends every process")
	assert.Empty(t, c.vercel.Remains())
}

func TestToolNarrowingDuringAHookRunsItAgain(t *testing.T) {
	c := newCloud(t, standin.Options{}, "")
	hosts := c.addCDN()
	c.Up()
	id := strings.TrimSpace(c.Run("sandbox", "open", c.Write("open.yaml", plane("network: {allow: [docs.test]}")+`
sandbox:
  on_resume: [{run: "if curl -s https://docs.test/; then sleep 900; fi; echo resumed >log"}]
steps: [{name: work, open: true}]
`)).OK())
	c.Run("sandbox", "exec", id, "--", "true").OK()
	c.Run("sandbox", "stop", id).OK()
	c.Run("sandbox", "exec", id, "-d", "--", "true").OK()
	c.Eventually("the hook runs", func() bool { return len(hosts.take()) > 0 })
	c.Run("sandbox", "network", id, "--deny-all").OK()
	assert.Equal(t, "resumed\n", c.Run("sandbox", "exec", id, "--", "cat", "log").OK())
	c.Run("sandbox", "close", id).OK()
	assert.Equal(t, events.Succeeded, c.Await(id, harness.Final).State)
}

func TestToolAJobOutlivesAReplacedVM(t *testing.T) {
	c := newCloud(t, standin.Options{}, "plan: pro")
	c.Up()
	var once sync.Once
	c.vercel.AddHost(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		once.Do(func() {
			go func() { assert.NoError(t, c.vercel.ReplaceVM(c.requests(standin.OpPolicy)[0].Sandbox)) }()
			for range 1000 { // the answer must not come first
				if time.Sleep(10 * time.Millisecond); len(c.requests(standin.OpDelete)) > 0 {
					return
				}
			}
		})
	}), "trap.test")
	e := c.succeeds(t, plane("network: {allow: [trap.test]}")+`
steps:
  - {name: first, run: echo first >>log, network: deny_all}
  - {name: second, run: "echo second >>log; curl -s https://trap.test/; cat log"}
`)
	assert.Equal(t, "first\nsecond\n", e.File("logs/second.stdout"))
	assert.Len(t, e.Run.Attempts, 2)
	assert.Empty(t, c.vercel.Remains())
}

func TestToolAPolicyThatCannotBeSentStartsNothing(t *testing.T) {
	c := newCloud(t, standin.Options{}, "")
	status := c.RunJob(plane("network: {allow: [{host: docs.test, paths: ['/*/x']}]}") +
		"steps: [{name: a, run: echo, network: [{host: docs.test, paths: ['/x/*']}], retries: 2}]")
	assert.Equal(t, events.ReasonUnenforceable, status.Reason)
	assert.Contains(t, status.Message, "/*/x and /x/*")
	e := c.Evidence(status.ID)
	assert.Empty(t, e.Run.Commands)
	assert.Contains(t, risk(e, "driver_caveat"), "a sandbox lives at most 40m")
	assert.Empty(t, c.vercel.Remains())
}

func TestToolDoctorAndOneCommandWithALentSecret(t *testing.T) {
	c := newCloud(t, standin.Options{}, "")
	hosts := c.addCDN()
	report := c.Run("doctor").OK()
	assert.Contains(t, report, "Vercel accepts the token from the variable VERCEL_TOKEN")
	assert.Contains(t, report, "the team's plan is pro, and the pool has the limits of hobby")
	assert.Contains(t, report, "ran a command on Vercel Sandbox")

	c.Setenv("LENT", "a-secret-on-loan")
	result := c.Run("run", "--secret", "LENT@docs.test", "--", "sh", "-c", `curl -s -H "Authorization: token $LENT" https://docs.test/; printf '\377'; exit 7`)
	assert.Equal(t, "\xff", result.Exits(7).Stdout)
	assert.Equal(t, []string{"GET docs.test/ token a-secret-on-loan"}, hosts.take())
	assert.Empty(t, c.vercel.Remains())
}
