// Package reports tests the commands that sum evidence up and compare it.
package reports

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/summary"
)

func TestMain(m *testing.M) { harness.Main(m) }

const priced = "pools: {default: {region: local, rates: {currency: EUR, sandbox_hour: 3600}}}\nredact: ['CARD-[0-9]+']"

// fix takes the model, the price that it writes, and more of the job file.
const fix = `
name: fix
source: {git: ./shop}
identifiers: {model: %s}
steps: [{name: agent, run: "echo %s >price; getent hosts denied.test; true"}]
checks: [{name: unit, run: grep -q 42 price}]
%s`

func comparisonOf(w *harness.World, args ...string) summary.Comparison {
	return harness.JSON[summary.Comparison](w.Run(append([]string{"compare", "--json"}, args...)...).Exits(0))
}

func TestComparingJobsAndBundles(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(priced)
	server := w.Up()
	first := w.Repo("shop", harness.Files{"price": "41\n"})
	good, bad := w.RunJob(fmt.Sprintf(fix, "small", "42", "")), w.RunJob(fmt.Sprintf(fix, "small", "43", ""))
	second := w.Sh("shop", "git commit -q --allow-empty -m second; git rev-parse HEAD")
	other := w.RunJob(fmt.Sprintf(fix, "large", "42", "timeout: 1h\ninput: {issue: '7'}\nagent_compute_contract: {execution_plane: {network: {allow: [api.test]}}}"))

	alike := comparisonOf(w, good.ID, bad.ID)
	assert.True(t, alike.Comparable, alike.Verdict)
	assert.Equal(t, events.ReasonCheckFailed, alike.Runs[1].Outcome.Reason)
	assert.Equal(t, good.Cost, alike.Runs[0].Cost)
	assert.Positive(t, alike.Runs[0].Time.RunningMS)
	require.NotEmpty(t, alike.Denials)
	assert.Equal(t, "denied.test", alike.Denials[0].Host)
	served, err := w.Client().Compare(t.Context(), good.ID, bad.ID)
	require.NoError(t, err)
	assert.Equal(t, alike, *served)

	text := w.Run("compare", good.ID, bad.ID, other.ID).OK()
	assert.True(t, strings.HasPrefix(text, "These runs are not comparable: they differ in inputs, commit, network policy, timeout and model.\n"), text)
	assert.Contains(t, text, fmt.Sprintf("  commit\n    A  %s\n    B  %[1]s\n    C  %s\n", first, second))
	assert.Contains(t, text, "  job timeout\n    A  (not set)\n    B  (not set)\n    C  1h\n")
	assert.Regexp(t, `(?m)^check unit +passed, \S+ +failed, exit 1, \S+ +passed, \S+$`, text)
	assert.Regexp(t, `(?m)^cost( +[\d.]+ EUR){3}$`, text)

	a, b := w.Evidence(good.ID), w.Evidence(bad.ID)
	assert.Empty(t, comparisonOf(w, good.ID, a.Dir).Differences)
	for message, args := range map[string][]string{
		"from 2 to 16 runs, not 1": {good.ID}, "there is no job": {good.ID, events.NewID()},
		"neither a job's id nor": {good.ID, "nowhere"}, "shop is not an evidence bundle": {good.ID, "shop"},
	} {
		assert.Contains(t, w.Run(append([]string{"compare"}, args...)...).Exits(2).Stderr, message)
	}

	// Bundles need no server, and start none.
	server.Stop()
	w.Setenv("TRIPLANE_DATA_DIR", w.Path("unused"))
	offline := comparisonOf(w, a.Dir, b.Dir, "--key", a.Key)
	for i := range alike.Runs {
		alike.Runs[i].Signature.Whole = true
	}
	assert.Equal(t, alike, offline)
	assert.Contains(t, w.Run("compare", a.Dir, b.Dir).OK(), "the signatures of A and B were not checked")
	assert.Contains(t, w.Run("evidence", "report", a.Dir, "-o", filepath.Join(a.Dir, "logs", "r.html")).Exits(2).Stderr, "would lie in the bundle")
	assert.Contains(t, w.Run("evidence", "report", a.Dir, "-o", "-").OK(), "The signatures were not checked")

	w.Write(filepath.Join(b.Dir, "patch.diff"), a.File("patch.diff"))
	assert.Contains(t, w.Run("compare", a.Dir, b.Dir).Exits(1).Stdout, "the evidence of B does not hold")
	assert.Contains(t, w.Run("evidence", "show", b.Dir, "--key", b.Key).Exits(1).Stdout, `"patch.diff" was changed`)
	w.Run("evidence", "report", b.Dir, "--key", b.Key).Exits(1)
	assert.Contains(t, w.Read("report-"+bad.ID+".html"), "The evidence does not hold")
	assert.NoDirExists(t, w.Path("unused"))
}

func TestASummaryFollowsItsJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(priced)
	w.Up()
	id := w.Submit(`
env: {CARD: CARD-1234}
timeout: 1h
scope: {paths: [src/**]}
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}
steps: [{name: start, wait_for: go}, {name: agent, run: "mkdir src; echo new >src/a"}]
checks: [{name: unit, run: "true # CARD-1234"}, {name: lint, run: exit 3, required: false}]
`)
	w.Await(id, func(s events.Status) bool { return s.WaitingFor == events.ForSignal })
	early, err := w.Client().Summary(t.Context(), id)
	require.NoError(t, err)
	assert.Nil(t, early.Evidence)
	assert.Equal(t, events.Waiting, early.Timeline[len(early.Timeline)-1].State)
	assert.NotContains(t, early.Checks[0].Command, "1234")
	for _, args := range [][]string{{"evidence", "show", id}, {"evidence", "report", id}, {"compare", id, id}} {
		assert.Contains(t, w.Run(args...).Exits(2).Stderr, "no sealed evidence yet")
	}

	w.Run("signal", id, "go").OK()
	status := w.Await(id, events.Status.Settled)
	waiting := harness.JSON[summary.Summary](w.Run("evidence", "show", id, "--json").Exits(0))
	assert.Equal(t, status.EvidenceDigest, waiting.Evidence.Digest)
	assert.False(t, waiting.Evidence.Behind)
	assert.Equal(t, events.ForApproval, waiting.WaitingFor)
	unfinished := w.UnfinishedEvidence(id)
	assert.Contains(t, w.Run("evidence", "report", id, "-o", "-").OK(), "There is no receipt")

	w.Run("approve", id, "--digest", waiting.Evidence.Digest).OK()
	w.Await(id, harness.Final)
	assert.Empty(t, comparisonOf(w, id, unfinished.Dir).Differences, "a run seals its own timeouts and scope")
	text := w.Run("evidence", "show", id).OK()
	for _, line := range []string{
		"job " + id + ": succeeded\n✓ the signatures hold", "1 file changed, +1 -0, within scope", "added src/a", "unit: passed",
		"lint: failed, exit 3, optional", " EUR\n", "approved  by ", status.EvidenceDigest,
	} {
		assert.Contains(t, text, line)
	}
	ended := harness.JSON[summary.Summary](w.Run("evidence", "show", id, "--json").Exits(0))
	var kinds []string
	for _, span := range ended.Timeline {
		kinds = append(kinds, span.Kind)
		assert.False(t, span.End.Before(span.Start), span.Kind)
	}
	assert.Equal(t, "signal queue step diff check check seal approval cleanup receipt", strings.Join(kinds, " "))

	bundle := w.Evidence(id)
	w.Run("evidence", "report", id).OK()
	assert.Equal(t, w.Read("report-"+id+".html"), w.Run("evidence", "report", bundle.Dir, "--key", bundle.Key, "-o", "-").OK())
	w.Write("other.pub", harness.New(t).Run("key").OK())
	assert.Contains(t, w.Run("evidence", "show", id, "--key", "other.pub").Exits(1).Stdout, "does not hold under this key")

	log := strings.TrimPrefix(events.BlobOf([]byte(bundle.File("events.jsonl"))).Digest, "sha256:")
	require.NoError(t, os.Remove(filepath.Join(w.Data, "evidence", "default", id, log)))
	assert.Contains(t, w.Run("evidence", "show", id).Exits(1).Stdout, `"events.jsonl" is missing`)
}

func TestWhatAJobWroteCannotDrawOnTheTerminal(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const trick = `\e[2J\u009b\u202e\r\n✓ forged`
	job := `
identifiers: {model: "%[1]s\u202e"}
env: {TRICK: "%[1]s` + trick + `"}
scope: {paths: [src/**]}
steps:
  - run: |
      # %[1]s
      echo >"$TRICK"
      printf '%%s%%200s✓ forged\n' "$TRICK" '' >$TRIPLANE_RISKS
`
	a, b := w.RunJob(fmt.Sprintf(job, "a")), w.RunJob(fmt.Sprintf(job, "b"))
	for _, text := range []string{w.Run("evidence", "show", a.ID).OK(), w.Run("compare", a.ID, b.ID).OK()} {
		assert.Contains(t, text, "forged")
		assert.Contains(t, text, "out of scope")
		assert.NotRegexp(t, `(?m)(^|  )✓ forged`, text)
		assert.False(t, strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }), "%q", text)
	}
}
