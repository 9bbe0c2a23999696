package summary

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// compareWith compares a plain draft with each that a change makes of it.
func compareWith(t *testing.T, changes ...func(*draft)) *Comparison {
	runs := []*Summary{newDraft().summary(t)}
	for _, change := range changes {
		d := newDraft()
		change(d)
		s, err := OfFolder(d.seal(t), nil)
		require.NoError(t, err)
		runs = append(runs, s)
	}
	c, err := Compare(runs...)
	require.NoError(t, err)
	return c
}

func TestEachDifferenceIsNamed(t *testing.T) {
	const minute = contract.Duration(time.Minute)
	for _, c := range []struct {
		aspect      Aspect
		name, value string
		change      func(*draft)
	}{
		{Inputs, "input issue", "8", func(d *draft) { d.Inputs.Values["issue"] = "8" }},
		{Inputs, "variable CI", "", func(d *draft) { d.Inputs.Env = map[string]string{"CI": ""} }},
		{Inputs, "step agent, variable SEED", "1", func(d *draft) { d.Plan.Steps[0].Env = map[string]string{"SEED": "1"} }},
		{Inputs, "file feed", "sha256:f", func(d *draft) { d.Inputs.Files = map[string]string{"feed": "sha256:f"} }},
		{Inputs, "snapshot", "sha256:s", func(d *draft) { d.Inputs.Snapshot = "sha256:s" }},
		{Inputs, "drive cache", "empty", func(d *draft) { d.Inputs.Drives = []events.MountedDrive{{Drive: contract.Drive{Name: "cache"}}} }},
		{Commit, "commit", "c2", func(d *draft) { d.Inputs.Base.Commit = "c2" }},
		{Commit, "tree", "t2", func(d *draft) { d.Inputs.Base.Tree = "t2" }},
		{Image, "image", "sha256:25", func(d *draft) { d.ImageDigest = "sha256:25" }},
		{NetworkPolicy, "network default", "allow_all", func(d *draft) { d.Contract.Execution.Network.Initial = contract.AllowAll }},
		{NetworkPolicy, "allowed hosts", "a.test (GET), b.test", func(d *draft) { d.Contract.Execution.Network.Allow[0].Methods = []string{"GET"} }},
		{NetworkPolicy, "denied hosts", "c.test", func(d *draft) { d.Contract.Execution.Network.Deny = []contract.NetworkRule{{Host: "c.test"}} }},
		{NetworkPolicy, "credentials", "key", func(d *draft) { d.Grants = []string{"key"} }},
		{NetworkPolicy, "step agent, network", "deny_all", func(d *draft) { d.Plan.Steps[0].Network = &contract.StepNetwork{} }},
		{NetworkPolicy, "granted by a reviewer", "c.test", func(d *draft) { d.log = []events.Entry{{Position: events.Position{Granted: []string{"c.test"}}}} }},
		{NetworkPolicy, "narrowed to", "deny_all", func(d *draft) {
			d.Open = &receipt.OpenStep{Network: []events.NetworkChange{{Narrow: &contract.StepNetwork{}}}}
		}},
		{Timeout, "job timeout", "1m", func(d *draft) { d.Plan.Timeout = minute }},
		{Timeout, "idle timeout", "1m", func(d *draft) { d.Plan.Sandbox.IdleTimeout = minute }},
		{Timeout, "step agent, timeout", "1m", func(d *draft) { d.Plan.Steps[0].Timeout = minute }},
		{Timeout, "sandbox timeout", "1m", func(d *draft) { d.Contract.Execution.SessionTimeoutSeconds = 60 }},
		{Model, "model", "large", func(d *draft) { d.Identifiers["model"] = "large" }},
		{EvidenceSchema, "schema", "https://triplane.run/evidence/run/v2", func(d *draft) { d.schema = "https://triplane.run/evidence/run/v2" }},
		{Other, "identifier harness", "h", func(d *draft) { d.Identifiers["harness"] = "h" }},
		{Other, "image name", "registry.test/node:lts", func(d *draft) { d.ImageReference = "registry.test/node:lts" }},
		{Other, "check unit", "make", func(d *draft) {
			d.Plan.Checks = []contract.Step{{Name: "unit", Run: contract.Command{Shell: "make"}, Network: &contract.StepNetwork{}}}
		}},
	} {
		t.Run(string(c.aspect)+" "+c.name, func(t *testing.T) {
			got := compareWith(t, func(*draft) {}, c.change)
			require.Len(t, got.Differences, 1)
			d := got.Differences[0]
			assert.Equal(t, Difference{Aspect: c.aspect, Name: c.name, Likeness: Differs, Values: []Given{d.Values[0], d.Values[0], {Value: c.value}}}, d)
			assert.Equal(t, c.aspect == Other, got.Comparable)
			if c.aspect != Other {
				assert.Equal(t, "These runs are not comparable: they differ in "+c.aspect.Words()+".", got.Verdict)
				assert.Contains(t, got.Aspects, AspectVerdict{c.aspect, Differs})
			}
		})
	}
}

func TestTheOrderOfRulesIsNoDifference(t *testing.T) {
	c := compareWith(t, func(d *draft) { slices.Reverse(d.Contract.Execution.Network.Allow) })
	assert.Empty(t, c.Differences)
	assert.Equal(t, "These runs are comparable: they have the same inputs, commit, image, network policy, timeout, model and evidence schema.", c.Verdict)
}

func TestWhatIsNotRecordedIsNotTakenToBeTheSame(t *testing.T) {
	c := compareWith(t, func(d *draft) { d.Plan = nil })
	assert.False(t, c.Comparable)
	assert.Equal(t, "These runs are not comparable: the evidence does not say whether they have the same network policy and timeout.", c.Verdict)
	assert.False(t, slices.ContainsFunc(c.Differences, func(d Difference) bool { return d.Likeness == Differs }), "%v", c.Differences)

	c = compareWith(t, func(d *draft) { d.Inputs.Base = nil })
	assert.Contains(t, c.Aspects, AspectVerdict{Commit, Unknown})
	c = compareWith(t, func(d *draft) { d.Inputs.Base = nil }, func(d *draft) { d.Inputs.Base.Commit = "c2" })
	assert.Contains(t, c.Aspects, AspectVerdict{Commit, Differs})

	c = compareWith(t, func(d *draft) { d.Unobserved = []contract.Item{contract.DeniedNetworkAttempts} })
	assert.Equal(t, []bool{false, true}, []bool{c.Runs[0].Unobserved, c.Runs[1].Unobserved})

	c = compareWith(t, func(d *draft) { d.Inputs.Values["issue"] = "[redacted:KEY]" })
	assert.Contains(t, c.Caveats, "Part of what B had as inputs is redacted, and could differ unseen.")
}

func TestAnEarlyReleasesBundleHasItsPlanInItsLog(t *testing.T) {
	c := compareWith(t, func(d *draft) {
		d.log = []events.Entry{{Request: &events.Request{Submit: &events.Submission{Job: contract.Job{Steps: d.Plan.Steps}}}}}
		d.Plan = nil
	})
	assert.Empty(t, c.Differences)
}

func TestBrokenEvidenceIsComparableWithNothing(t *testing.T) {
	dir := newDraft().seal(t)
	delete(dir, "logs/agent.stdout")
	broken, err := OfFolder(dir, keys)
	require.NoError(t, err)
	c, err := Compare(newDraft().summary(t), broken)
	require.NoError(t, err)
	assert.False(t, c.Comparable)
	assert.Equal(t, "These runs are not comparable: the evidence of B does not hold.", c.Verdict)
}

func TestDenialsAddUpEvenWhereTheyCannotAllBeListed(t *testing.T) {
	c := compareWith(t, func(d *draft) {
		for i := range maxRequests + 3 {
			d.decisions = append(d.decisions, events.Decision{Verdict: events.Deny, Host: "c.test", Path: Count(i, "page")})
		}
	})
	require.Len(t, c.Denials, 2)
	assert.Equal(t, [][]int{{0, maxRequests}, {0, 3}}, [][]int{c.Denials[0].Counts, c.Denials[1].Counts})
}

func TestCompareRefuses(t *testing.T) {
	one := newDraft().summary(t)
	for message, runs := range map[string][]*Summary{
		"not 1": {one}, "not 17": slices.Repeat([]*Summary{one}, MaxRuns+1), "the job new has no sealed evidence yet": {one, {ID: "new"}},
	} {
		_, err := Compare(runs...)
		require.ErrorContains(t, err, message)
	}
}
