package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestALocalGitSourceIsOneCommit(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	first := w.Repo("shop", harness.Files{"version": "1\n"})
	w.Sh("shop", "echo 2 >version; git commit -qam second; echo uncommitted >version")
	run := func(source string) harness.Result {
		w.Write("jobs/job.yaml", "source: {git: ../shop, "+source+"}\nsteps: [{run: cat version; git rev-list --count HEAD}]")
		return w.Run("run", "jobs/job.yaml")
	}
	head := run("")
	assert.Equal(t, "2\n1\n", head.OK())
	assert.Contains(t, head.Stderr, "commit", "it warns of the edit that it leaves out")
	assert.Equal(t, "2\n2\n", run("depth: 0").OK())
	assert.Equal(t, "1\n1\n", run("commit: "+first[:9]).OK())
	assert.Contains(t, run("commit: absent").Exits(2).Stderr, "absent")

	w.Sh("shop", "id=$(git rev-parse HEAD~:version); rm -f .git/objects/$(echo $id | cut -c-2)/$(echo $id | cut -c3-)")
	assert.Equal(t, "1\n1\n", run("commit: "+first).OK(), "what the server holds is not packed again")
}

// Root's workspace lies over the executor's cache, and any other user's is a copy.
func TestEachJobHasAGitSourceToItself(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Repo("shop", harness.Files{"old/in/a": "1\n", "b": "2\n", "c": "3\n"})
		w.Up()
		for range 2 {
			status := w.RunJob(`
source: {git: ./shop}
steps:
  - {name: before, run: git status --short; cat old/in/a b c}
  - {name: edit, run: git mv old new; echo 4 >>b; rm c; git status --short}
checks: [{name: after, run: cat new/in/a b; ls}]
artifacts: [new, b]`)
			requireSucceeded(t, status)
			evidence := w.Evidence(status.ID)
			assert.Equal(t, "1\n2\n3\n", evidence.File("logs/before.stdout"))
			assert.Equal(t, " M b\n D c\nR  old/in/a -> new/in/a\n", evidence.File("logs/edit.stdout"))
			assert.Equal(t, "1\n2\n4\nb\nnew\n", evidence.File("logs/after.stdout"))
			assert.Contains(t, evidence.File("patch.diff"), "rename from old/in/a\nrename to new/in/a\n")
		}
	})
}

func TestARemoteGitSource(t *testing.T) {
	t.Parallel()
	dir := gittest.Repo(t, shop)
	remote := httptest.NewServer(gittest.Handler(t, dir, ""))
	t.Cleanup(remote.Close)
	w := harness.New(t)

	status := w.RunJob(strings.Replace(shopFix, "./shop", fmt.Sprintf("%q", remote.URL+"/.git"), 1))
	requireSucceeded(t, status)
	evidence := w.Evidence(status.ID)
	assert.Equal(t, gittest.Sh(t, dir, "git rev-parse HEAD"), evidence.Run.Inputs.Base.Commit)
	gittest.Sh(t, dir, "git apply "+evidence.Dir+"/patch.diff; ./test.sh")

	absent := w.RunJob(fmt.Sprintf("source: {git: %q}\nsteps: [{run: 'true'}]", remote.URL+"/absent.git"))
	requireEnded(t, absent, events.Failed, "source_unavailable")
	assert.Equal(t, 1, absent.Attempt)

	// What a remote holds is known only once it is fetched, which is still before any command.
	gittest.Sh(t, dir, "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),library; git commit -qm submodule")
	unsupported := w.RunJob(fmt.Sprintf("source: {git: %q}\nsteps: [{run: 'true'}]", remote.URL+"/.git"))
	requireEnded(t, unsupported, events.Failed, "source_unsupported")
	assert.Nil(t, unsupported.Steps[0].ExitCode)
}

func TestAPrivateRepositoryThatTheOperatorLists(t *testing.T) {
	t.Parallel()
	const password = "opens-the-shop"
	dir := gittest.Repo(t, shop)
	base := gittest.Sh(t, dir, "git rev-parse HEAD; git commit -q --allow-empty -m later")
	remote := httptest.NewTLSServer(gittest.Handler(t, dir, "reader:"+password))
	t.Cleanup(remote.Close)

	w := harness.New(t)
	w.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: remote.Certificate().Raw})))
	w.Write("token", "reader:"+password+"\n")
	w.Configure(fmt.Sprintf(`
gateway: {extra_ca_file: ./ca.pem}
credentials: {shop-read: {from_file: ./token}}
repositories:
  acme/shop: {url: %q, credential: shop-read}
`, remote.URL+"/.git"))
	server := w.Up()
	job := fmt.Sprintf(`
input: {repository: acme/shop, base_commit: %s}
steps: [{name: look, run: git rev-parse HEAD; env; cat .git/config}]
`, base)

	status := w.RunJob(job)
	requireSucceeded(t, status)
	evidence := w.Evidence(status.ID)
	assert.Regexp(t, "^"+base, evidence.File("logs/look.stdout"))
	assert.NotRegexp(t, "(?i)redacted|reader|"+remote.Listener.Addr().String(), evidence.File("logs/look.stdout"))
	assert.Equal(t, events.BlobOf([]byte(w.Read("triplane.yaml"))).Digest, evidence.Run.PolicyVersion)

	w.Repo("other", shop)
	w.Write("job.yaml", "source: {git: ./other}\ninput: {repository: acme/shop}\nsteps: [{run: 'true'}]")
	assert.Contains(t, w.Run("run", "job.yaml").Exits(2).Stderr, "cannot name another source")

	// The credential belongs to the listed URL alone.
	unlisted := w.RunJob(fmt.Sprintf("source: {git: %q}\nsteps: [{run: 'true'}]", remote.URL+"/./.git"))
	requireEnded(t, unlisted, events.Failed, "source_unavailable")
	w.Write("token", "reader:wrong")
	requireEnded(t, w.RunJob(job), events.Failed, "source_unavailable")

	server.Kill() // while it runs, files come and go
	for name, content := range gittest.Read(t, w.Data) {
		assert.NotContains(t, content, password, name)
	}
	assert.NotContains(t, server.Stderr(), password)
}

func TestInputFiles(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const feed = "sku,price\r\n\x00"
	w.Write("feed.csv", feed)
	status := w.RunJob(`
files: {in/feed.csv: {path: ./feed.csv}}
steps:
  - name: read
    run: cd "$TRIPLANE_FILES/in" && cat feed.csv && ! chmod +w feed.csv && ! touch another
checks:
  - {name: again, run: cat "$TRIPLANE_FILES/in/feed.csv"}
`)
	requireSucceeded(t, status)
	evidence := w.Evidence(status.ID)
	assert.Equal(t, feed, evidence.File("logs/read.stdout"))
	assert.Equal(t, feed, evidence.File("logs/again.stdout"))
	assert.Equal(t, map[string]string{"in/feed.csv": events.BlobOf([]byte(feed)).Digest}, evidence.Run.Inputs.Files)

	w.Write("job.yaml", "steps: [{run: 'true'}]\nfiles: {feed.csv: {path: ./absent.csv}}")
	assert.Regexp(t, `job.yaml:2: files.*absent.csv`, w.Run("run", "job.yaml").Exits(2).Stderr)
}

func TestNoServiceReadsAPathThatACallerNames(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	w.Repo("shop", shop)
	steps := []contract.Step{{Run: contract.Command{Shell: "true"}}}
	for _, job := range []contract.Job{
		{Steps: steps, Source: &contract.Source{Dir: w.Path("shop")}},
		{Steps: steps, Source: &contract.Source{Git: w.Path("shop")}},
		{Steps: steps, Source: &contract.Source{Git: "file://" + w.Path("shop")}},
		{Steps: steps, Files: map[string]contract.File{"price": {Path: w.Path("shop/price.sh")}}},
	} {
		_, err := w.Client().Submit(t.Context(), job)
		var refusal *events.Error
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, events.Invalid, refusal.Code)
	}
}

func TestARegisteredContract(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("contracts/convert.yaml", `
agent_compute_contract:
  owner: payments
  input:
    currency: {enum: [EUR, JPY]}
steps:
  - {name: convert, run: echo "$INPUT_CURRENCY" >rates}
checks:
  - {name: verify, run: cat rates}
`)
	w.Configure("contracts: ./contracts")

	status := w.RunJob("contract: convert", "--input", "currency=JPY")
	requireSucceeded(t, status)
	assert.Equal(t, "payments", status.Labels["owner"])
	evidence := w.Evidence(status.ID)
	assert.Equal(t, "convert", evidence.Run.ContractName)
	assert.Equal(t, "JPY\n", evidence.File("logs/verify.stdout"))

	for job, says := range map[string]string{
		"contract: convert":                                                  "currency",
		"contract: convert\ninput: {currency: USD}":                          "job.yaml:2: input.currency",
		"contract: convert\ninput: {currency: EUR}\nchecks: [{run: 'true'}]": "job.yaml:3: checks",
		"contract: absent":                                                   "job.yaml:1: contract",
	} {
		w.Write("job.yaml", job)
		assert.Contains(t, w.Run("submit", "job.yaml").Exits(2).Stderr, says)
	}
}
