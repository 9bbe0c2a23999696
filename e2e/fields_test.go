package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAJobInJSONFindsItsPathsBesideItself(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("jobs/shop", harness.Files{".gitignore": "*.local\n"})
	w.Write("jobs/shop/wanted.local", "")
	w.Write("jobs/shop/unwanted.local", "")
	w.Write("jobs/feed", "beside the job\n")
	w.Write("feed", "in the working folder\n")
	w.Write("jobs/job.json", `{
	"source": {"dir": "./shop", "include": ["wanted.*"]},
	"files": {"feed": {"path": "./feed"}},
	"steps": [{"run": "ls; cat $TRIPLANE_FILES/feed"}]
}`)
	assert.Equal(t, "wanted.local\nbeside the job\n", w.Run("run", "jobs/job.json").OK())
}

func TestACommandHasItsOwnVariablesFolderAndArguments(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("job.yaml", `
env: {A: job, B: job}
setup: [{run: mkdir deep}]
steps:
  - {run: echo $A $B $PWD, env: {B: step}, cwd: deep}
  - {run: echo $A $B $PWD}
  - {run: [printf, '%s\n', $A, 'a b; *']}
checks: [{run: echo $A $B $PWD, env: {A: check}, cwd: /tmp}]`)
	assert.Equal(t, "job step /workspace/deep\njob job /workspace\n$A\na b; *\ncheck job /tmp\n", w.Run("run", "job.yaml").OK())
}

func TestLabelsReachTheStatusAndTheEvidence(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	status := w.RunJob(`
agent_compute_contract: {job_type: repair, business_surface: shop, owner: web}
labels: {team: prices}
identifiers: {model: small-1, harness: loop-2}
steps: [{sleep: 0s}]`)
	labels := map[string]string{"job_type": "repair", "business_surface": "shop", "owner": "web", "team": "prices"}
	assert.Equal(t, labels, status.Labels)
	run := w.Evidence(status.ID).Run
	assert.Equal(t, labels, run.Labels)
	assert.Equal(t, map[string]string{"model": "small-1", "harness": "loop-2"}, run.Identifiers)
}

func TestReadShowsTheWorkspaceOrHidesIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", shop)
	job := func(read, source string) string {
		return w.Write("job.yaml", source+`
agent_compute_contract: {execution_plane: {filesystem: {read: [`+read+`], write: [/tmp]}}}
steps: [{run: 'cd /workspace || { echo hidden; exit; }; cat price.sh; touch price.sh || echo read-only'}]`)
	}
	const source = "source: {git: ./shop}"
	assert.Equal(t, "echo 41\nread-only\n", w.Run("run", job("/workspace", source)).OK())
	assert.Equal(t, "hidden\n", w.Run("run", job("", "")).OK())
	assert.Contains(t, w.Run("run", job("", source)).Exits(2).Stderr, "hides /workspace")
}

func TestTheCPULimitIsEnforcedOrRefused(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	job := withResources("cpu: 0.05", "timeout 1 sh -c 'while :; do :; done'; true")
	if !limitsHold(w) {
		assert.Contains(t, w.Run("run", w.Write("job.yaml", job)).Exits(2).Stderr, "resources.cpu: cannot be enforced here")
		return
	}
	status := w.RunJob(job)
	requireSucceeded(t, status)
	run := w.Evidence(status.ID).Run
	assert.InDelta(t, 0.05, run.Attempts[0].Resources.CPU, 0)
	assert.Less(t, run.Usage.CPUMS, run.Usage.ElapsedMS/5)
}

func TestAWideRangeNeedsTheContractsWord(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	validate := func(network string) harness.Result {
		return w.Run("validate", w.Write("contract.yaml", "agent_compute_contract: {execution_plane: {network: {"+network+"}}}"))
	}
	for wide, narrow := range map[string]string{"192.0.2.0/23": "192.0.2.0/24", "2001:db8::/63": "2001:db8::/64"} {
		validate("allow: ['" + narrow + "']").Exits(0)
		assert.Contains(t, validate("allow: ['"+wide+"']").Exits(2).Stderr, "broad_cidr_access")
		validate("allow: ['" + wide + "'], broad_cidr_access: true").Exits(0)
	}
}

func TestEachCommandPrintsOneJSONDocument(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo(".", shop)
	w.Write("key.pub", w.Run("key").OK())
	assert.True(t, strings.HasPrefix(w.Read("key.pub"), "-----BEGIN PUBLIC KEY-----\n"))
	id := w.Submit(`
source: {git: .}
steps: [{wait_for: go}, {run: echo noise | tee report}, {approval: look}]
checks: [{name: unit, run: echo noise}]
artifacts: [report]
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}`)
	for _, c := range []struct {
		line string
		code int
	}{
		{"validate job.yaml", 0}, {"explain job.yaml", 0}, {"key", 0}, {"list", 0}, {"status ID", 0},
		{"signal ID go", 0}, {"wait ID", 3}, {"approve ID", 0}, {"wait ID", 3}, {"rerun ID unit", 0}, {"wait ID", 3},
		{"reject ID", 0}, {"wait ID", 1}, {"cancel ID", 2}, {"resolve ID --done", 2},
		{"logs ID", 0}, {"diff ID", 0}, {"apply ID", 0}, {"artifact ID report --output copy", 0}, {"artifact ID report", 2},
		{"evidence export ID bundle", 0}, {"verify bundle --key key.pub", 0}, {"retry ID", 0},
		{"status", 2}, {"list --no-such-flag", 2}, {"run --timeout soon", 2}, {"no-such-command", 2},
	} {
		result := w.Run(strings.Fields(strings.Replace(c.line, "ID", id, 1) + " --json")...).Exits(c.code)
		require.True(t, json.Valid([]byte(result.Stdout)), "%s", result)
		if c.code == 2 {
			assert.NotEmpty(t, harness.JSON[struct{ Error events.Error }](result).Error.Code, c.line)
		}
	}
	assert.Empty(t, w.Run("run", "--no-such-flag", "--", "echo", "--json").Exits(2).Stdout, "that one is the command's own")
}
