//go:build linux

package pool

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestWhatVercelCannotEnforceIsRefusedWithTheReason(t *testing.T) {
	c := newCloud(t, standin.Options{}, "")
	c.Up()
	for terms, want := range map[string]string{
		"agent_compute_contract: {evidence_plane: {required: [denied_network_attempts]}}\n": "Vercel reports no denied connections",
		plane("network: {allow: ['db.test:5432']}"):                                         "does not see ports",
		plane("network: {initial: allow_all, deny: [evil.test]}"):                           "can deny only whole ranges",
		plane("authority: {search: read}, network: {allow: [api.search.test]}"):             "cannot hold a credential to its rate",
		plane("commands: [git]"):               "cannot hold a job to a list of commands",
		plane("resources: {cpu: 3}"):           "ask for cpu: 4 and memory: 8GiB",
		plane("resources: {cpu: 8}"):           "ask for at most 4",
		plane("session_timeout_seconds: 3000"): "lives at most 40m",
	} {
		assert.Contains(t, c.Run("submit", c.Write("job.yaml", terms+quickJob)).Exits(2).Stderr, want)
	}
	assert.Empty(t, c.requests(standin.OpCreate))
}

func TestAPoolsSettingsReachVercelAsFarAsTheContractAllows(t *testing.T) {
	c := newCloud(t, standin.Options{}, "plan: pro, snapshot: snap_warm, vcpus: 4, failover_regions: [fra1], drives: [{name: cache, path: /cache}]")
	c.vercel.Inject(standin.Fault{Kind: standin.FailBefore, Op: standin.OpCreate, Status: http.StatusPaymentRequired, Every: 1})
	for i, job := range []struct{ terms, want string }{
		{"", `"resources":{"vcpus":4}.*"failoverRegions":\["fra1"\]`},
		{"region: iad1, resources: {memory: 2GiB}", `"resources":{"vcpus":1}.*"failoverRegions":\[\]`},
	} {
		status := c.RunJob("agent_compute_contract: {control_plane: {max_attempts: 1}, execution_plane: {" + job.terms + "}}\n" + quickJob)
		assert.Contains(t, status.Message, "Check the team's plan and billing")
		sent := string(c.requests(standin.OpCreate)[i].Body)
		assert.Regexp(t, job.want, sent)
		assert.Contains(t, sent, `"source":{"type":"snapshot","snapshotId":"snap_warm"}`)
		assert.Contains(t, sent, `"persistent":false,"networkPolicy":{"mode":"deny-all"}`)
		assert.Contains(t, sent, `"mounts":{"/cache":{"drive":"cache","mode":"snapshot"}}`)
	}
}

func TestARefusedTokenIsTracedToItsSource(t *testing.T) {
	c := newCloud(t, standin.Options{}, "")
	c.Setenv("VERCEL_TOKEN", "")
	assert.Contains(t, c.Run("doctor").Exits(1).Stdout, "there is no Vercel token")

	login := c.Write(c.Home+"/.local/share/com.vercel.cli/auth.json", `{"token":"an-expired-login"}`)
	assert.Contains(t, c.Run("doctor").Exits(1).Stdout, "the token from the Vercel CLI's login in "+login)

	c.Setenv("VERCEL_AUTH_TOKEN", "a-revoked-token")
	status := c.RunJob("agent_compute_contract: {control_plane: {max_attempts: 1}}\n" + quickJob)
	assert.Equal(t, events.Failed, status.State)
	for _, said := range []string{status.Message, c.Run("doctor").Exits(1).Stdout} {
		assert.Contains(t, said, "the token from the variable VERCEL_AUTH_TOKEN, the team standin from the variable VERCEL_SCOPE")
		assert.Contains(t, said, "/v2/user")
		assert.NotContains(t, said, "a-revoked-token")
	}
}

// The executor dies while Vercel has made its sandbox and has not said so. No other ever takes its place.
func TestCleanupDeletesItsOrphansAndNobodyElses(t *testing.T) {
	c := newCloud(t, standin.Options{}, "")
	services := c.ServeAll()
	c.vercel.Inject(standin.Fault{Kind: standin.RateLimited, Op: standin.OpRun, Every: 1, RetryAfter: c.Patience / 4})
	c.vercel.Inject(standin.Fault{Kind: standin.RateLimited, Op: standin.OpWrite, Every: 1, RetryAfter: c.Patience / 4})
	id := c.Submit("agent_compute_contract: {control_plane: {max_attempts: 1}}\n" + quickJob)
	c.Eventually("the sandbox is made", func() bool { return len(c.vercel.Remains()) > 0 })

	api, ctx := c.api(), t.Context()
	listed, err := api.Sandboxes(ctx, vercelapi.Filter{})
	require.NoError(t, err)
	orphan := listed[0]
	owner, tagged := orphan.Owner()
	require.True(t, tagged)
	require.Equal(t, id, owner.Job.ID)

	// A sweep leaves the sandbox of a job that runs.
	sweeps := len(c.requests(standin.OpList))
	services["cleanup"] = services["cleanup"].Restart()
	c.Eventually("cleanup has looked", func() bool { return len(c.requests(standin.OpList)) > sweeps })
	assert.Empty(t, c.requests(standin.OpDelete))
	services["executor"].Kill()

	_, err = api.Update(ctx, orphan.Name, vercelapi.UpdateRequest{Persistent: new(true)}) // so that it leaves a snapshot
	require.NoError(t, err)
	twin := owner
	twin.Executor = "of-another-deployment"
	for name, tags := range map[string]map[string]string{twin.Name(id + "-1"): twin.Tags(), "triplane-untagged": nil, "a-fork": orphan.Tags} {
		made, err := api.Create(ctx, vercelapi.CreateRequest{Name: name, Tags: tags})
		require.NoError(t, err)
		_, err = api.VM(made.Session.ID).Snapshot(ctx, 0)
		require.NoError(t, err)
	}
	var others []string
	for _, thing := range c.vercel.Remains() {
		if !strings.Contains(thing, orphan.Name) {
			others = append(others, thing)
		}
	}
	require.Len(t, others, 6)

	assert.Equal(t, events.ReasonExecutorLost, c.Await(id, harness.Final).Reason)
	assert.Equal(t, others, c.vercel.Remains())
	assert.Len(t, c.requests(standin.OpDeleteSnapshot), 1)
	assert.Equal(t, "confirmed", c.Evidence(id).Receipt.Cleanup.Sandboxes)

	// A create that was on its way arrives after the receipt.
	_, err = api.Create(ctx, vercelapi.CreateRequest{Name: orphan.Name, Tags: orphan.Tags})
	require.NoError(t, err)
	services["cleanup"] = services["cleanup"].Restart()
	c.Eventually("the sweep has deleted it, and no other", func() bool { return slices.Equal(others, c.vercel.Remains()) })
}
