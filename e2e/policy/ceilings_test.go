package policy

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const team = `
tenants: {shop: {}, lab: {}, guests: {}}
gateway: {hosts: {one.test: 127.0.0.1, two.test: 127.0.0.1}}
credentials:
  shop-model: {from_env: SHOP_KEY, authority: {model: write}, host: one.test, guest_env: SHOP_MODEL}
  lab-model:  {from_env: LAB_KEY, authority: {model: write}, host: one.test, guest_env: LAB_MODEL}
repositories:
  lab/notes: {url: ./origin}
actions:
  import: {http: {url: "http://127.0.0.1:PORT/import"}}
policy:
  version: spring
  ceilings:
    shop:
      tenants: [shop]
      self_approval: true
      credentials: [shop-model]
      network: {allow: ["one.test:PORT"]}
      git_urls: ["http://one.test:PORT"]
    small:    {extends: shop, data_classes: [small], resources: {disk: 8MiB}, retain_days: 30}
    reviewed: {extends: shop, data_classes: [orders], actions: [import], approvals: [result]}
    strong:   {extends: shop, data_classes: [secret], isolation: microvm}
    lab:      {tenants: [lab], credentials: [lab-model], repositories: [lab/*]}
`

func TestJobsAreHeldToTheirCeilings(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("origin", harness.Files{"note": "hello\n"})
	var imports atomic.Int32
	mux := http.NewServeMux()
	mux.Handle("/.git/", gittest.Handler(t, w.Path("origin"), ""))
	mux.HandleFunc("/import", func(http.ResponseWriter, *http.Request) { imports.Add(1) })
	port := serve(t, mux)
	at := strings.NewReplacer("PORT", port).Replace
	mux.Handle("/moved/", http.RedirectHandler(at("http://127.0.0.1:PORT/.git/info/refs?service=git-upload-pack"), http.StatusFound))
	w.Setenv("SHOP_KEY", "the-shop-key")
	w.Setenv("LAB_KEY", "the-lab-key")
	w.Configure(at(team))
	w.Up()
	w.Setenv("TRIPLANE_TENANT", "shop")
	const nothing = "steps: [{run: 'true'}]\n"

	t.Log("a refusal says where, why and what to do, with or without a server")
	above := nothing + "agent_compute_contract:\n  execution_plane:\n    network: {allow: [two.test]}\n"
	why := refused(t, events.AbovePolicy, try(w, above))
	assert.Equal(t, at(`job.yaml:4: agent_compute_contract.execution_plane.network.allow[0]: two.test is above the ceiling "shop" of policy version "spring", `+
		`whose rule network.allow allows only one.test:PORT; narrow it to the host, ports, methods and paths of one of those, `+
		`or ask the operator to change policy.ceilings.shop.network.allow`), why)
	assert.Equal(t, why, refused(t, events.AbovePolicy, w.Run("validate", "job.yaml", "--json")))

	t.Log("no other way in grants anything")
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, above, "--tenant=lab")), "allows none; remove it, or ask")
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, nothing, "--tenant=guests")), "covers the tenant guests")
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, nothing, "--input=data_class=mine")), "none, orders, secret, small")
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, nothing, "--input=repository=lab/notes")), "rule repositories")
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, nothing+"promote: {action: import}")), "rule actions")
	assert.Contains(t, refused(t, events.Invalid, try(w, nothing, "--input=data_class=secret")), "policy.ceilings.strong.isolation sets it")
	assert.Contains(t, refused(t, events.AbovePolicy, w.Run("run", "--json", at("--secret=LAB_KEY@one.test:PORT"), "--", "true")), "authority over lent_")
	assert.Empty(t, harness.JSON[[]events.Status](w.Run("list", "--json")))
	succeeds(t, w.RunJob("steps: [{run: cat note}]", "--tenant=lab", "--input=repository=lab/notes"))

	t.Log("authority brings only the ceiling's credentials")
	succeeds(t, w.RunJob(`
agent_compute_contract: {execution_plane: {authority: {model: write}}}
steps: [{run: 'test -n "$SHOP_MODEL" -a -z "$LAB_MODEL"'}]`))
	explained := w.Run("explain", "job.yaml").Exits(0).Stdout
	assert.Contains(t, explained, "shop-model")
	assert.NotContains(t, explained, "lab-model")

	t.Log("a bound holds where the job is silent, and the evidence names it")
	status := w.RunJob("steps: [{run: head -c 20M /dev/zero >/tmp/large}]", "--input=data_class=small")
	assert.Equal(t, events.ReasonOutOfDisk, status.Reason)
	evidence := w.Evidence(status.ID)
	assert.Equal(t, &events.Ceiling{Name: "small", Version: "spring", DataClass: "small", SelfApproval: true}, evidence.Run.Ceiling)
	assert.Equal(t, evidence.Receipt.FinishedAt.AddDate(0, 0, 30), evidence.Receipt.RetainUntil)

	t.Log("a forced review comes before the write, however the job makes it")
	for written, job := range []string{nothing + "promote: {action: import}", "steps: [{action: import}]\nagent_compute_contract: {control_plane: {actions: [import]}}"} {
		status = w.RunJob(job, "--input=data_class=orders")
		require.Equal(t, events.ForApproval, status.WaitingFor)
		assert.EqualValues(t, written, imports.Load())
		for status.WaitingFor == events.ForApproval {
			w.Run("approve", status.ID).Exits(0)
			status = settled(w, status.ID)
		}
		succeeds(t, status)
		assert.EqualValues(t, written+1, imports.Load())
	}

	t.Log("a reviewer widens the network only as far as the ceiling")
	status = w.RunJob(at(`
agent_compute_contract: {control_plane: {pause_before: [scope_expansion]}}
steps: [{run: "git ls-remote http://one.test:PORT/.git; git ls-remote http://two.test:PORT/.git"}]`))
	require.NotNil(t, status.Wait, status.Message)
	assert.Equal(t, []string{"one.test:" + port}, status.Wait.Hosts)
	w.Run("approve", status.ID).Exits(0)
	assert.Equal(t, events.ReasonStepFailed, settled(w, status.ID).Reason)

	t.Log("the executor fetches a URL that the ceiling has, and follows it nowhere else")
	from := func(url string) string { return at("steps: [{run: cat note}]\nsource: {git: '" + url + "'}") }
	succeeds(t, w.RunJob(from("http://one.test:PORT/.git")))
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, from("http://two.test:PORT/.git"))), "rule git_urls")
	assert.Equal(t, events.Reason("source_unavailable"), w.RunJob(from("http://one.test:PORT/moved")).Reason)
}

func TestAnEditedPolicyJudgesRetriesAndNotRepeats(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	job := func(key, terms string) string {
		return "idempotency_key: " + key + "\nsteps: [{run: 'false'}]\nagent_compute_contract: {execution_plane: {" + terms + "}}"
	}
	policy := func(version, rules string) {
		w.Configure("policy: {version: " + version + ", ceilings: {all: {tenants: [default], " + rules + "}}}")
	}
	silent, asking := job("silent", ""), job("asking", "resources: {disk: 48MiB}")

	policy("one", "resources: {disk: 64MiB}, approvals: [result]")
	server := w.Up()
	first, second := w.RunJob(silent).ID, w.RunJob(asking).ID
	server.Stop()
	policy("two", "resources: {disk: 32MiB}")
	w.Up()

	assert.Equal(t, first, w.Submit(silent))
	assert.Equal(t, second, w.Submit(asking))
	assert.Regexp(t, "differs from this one in: name$", refused(t, events.Conflict, try(w, "name: other\n"+silent)))
	assert.Contains(t, refused(t, events.AbovePolicy, w.Run("retry", second, "--json")), `48MiB is above the ceiling "all" of policy version "two"`)

	again := statusOf(w.Run("retry", first, "--json")).ID
	settled(w, again)
	run := w.Evidence(again).Run
	assert.Equal(t, "two", run.Ceiling.Version)
	assert.Equal(t, 32*contract.MiB, run.Contract.Execution.Resources.Disk)
	assert.Empty(t, run.Contract.Evidence.PromoteIf)
	assert.Equal(t, again, w.Submit(silent), "the retry is still the same job")
}
