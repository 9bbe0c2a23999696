package admit

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var operator = &config.Config{Repositories: map[string]config.Repository{"acme/till": {URL: "https://git.test/till.git"}}}

const runsTrue = "steps: [{run: 'true'}]\n"

// resolved returns a job file with its defaults filled in, and the same with only what it states.
func resolved(t *testing.T, text string) (job, stated contract.Job) {
	t.Helper()
	doc, err := contract.Parse("job.yaml", []byte(text))
	require.NoError(t, err)
	job, err = contract.Resolve(doc.Job, nil)
	require.NoError(t, err)
	return job, ceiling.Stated(job, doc.Job.Contract)
}

func admitUnder(t *testing.T, c *config.Config, text string, executors ...fleet.Lease) (*events.Submission, error) {
	t.Helper()
	job, _ := resolved(t, text)
	return Job(events.DefaultTenant, job, c, executors)
}

func submit(t *testing.T, text string) (*events.Submission, error) {
	t.Helper()
	return admitUnder(t, operator, runsTrue+text)
}

func TestWhatCannotBeEnforcedIsRefusedByName(t *testing.T) {
	digest, commit := events.BlobOf(nil).Digest, strings.Repeat("ab", 20)
	plane := func(fields string) string { return "agent_compute_contract: {execution_plane: {" + fields + "}}" }
	for text, field := range map[string]string{
		"image: Node:24":                                                 "image",
		plane("image: a.test/../b"):                                      executionField + "image",
		plane("image_digest: pinned"):                                    executionField + "image_digest",
		plane("requires: [gpu]"):                                         executionField + "requires",
		plane("region: eu-west"):                                         executionField + "region",
		"files: {f: {path: /etc/passwd}}":                                "files.f",
		"source: {dir: /etc}":                                            "source",
		"source: {git: /srv/till.git}":                                   "source",
		"source: {git: 'file:///srv/a.git'}":                             "source",
		"input: {base_commit: abcd}":                                     "input.base_commit",
		"promote: {action: unknown}":                                     "promote.action",
		"agent_compute_contract: {evidence_plane: {destination: vault}}": contractField + "evidence_plane.destination",
		"input: {repository: acme/till}\nsource: {git: 'https://git.test/other.git'}":          "source",
		"input: {base_commit: main}\nsource: {pack: '" + digest + "', commit: " + commit + "}": "input.base_commit",
	} {
		_, err := submit(t, text)
		problems, _ := errors.AsType[contract.Problems](err)
		require.Len(t, problems, 1, "%s: %v", text, err)
		require.Equal(t, field, problems[0].Field, text)
	}
}

func TestAListedRepositoryBecomesTheSource(t *testing.T) {
	s, err := submit(t, "input: {repository: acme/till, base_commit: 9f2c1e7}")
	require.NoError(t, err)
	require.Equal(t, "acme/till", s.Repository)
	require.Equal(t, &contract.Source{Git: "https://git.test/till.git", Commit: "9f2c1e7"}, s.Job.Source)
	require.Equal(t, contract.HostImage, s.Job.Contract.Execution.Image)
}

func TestTheFingerprintFollowsMeaningNotSpelling(t *testing.T) {
	fingerprint := func(text string) string {
		s, err := submit(t, text)
		require.NoError(t, err)
		return s.Fingerprint
	}
	require.Equal(t, fingerprint("env: {A: 1, B: x}\ntimeout: 60s"), fingerprint("timeout: 1m\nenv: {B: 'x', A: '1'}"))
	require.NotEqual(t, fingerprint("env: {A: 1}"), fingerprint("env: {A: 2}"))
}
