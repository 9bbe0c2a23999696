package access

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sso/ssotest"
)

func TestASubmitterCannotApprove(t *testing.T) {
	t.Parallel()
	issuer := ssotest.Start(t)
	d := up(t, twoTenants+trusting(issuer)+unheardAction(t)+`
policy:
  version: v1
  ceilings:
    strict: {tenants: [payments], actions: ["*"]}
    trusting: {tenants: [search], self_approval: true}`)
	both := []events.Role{events.RoleSubmit, events.RoleReview}
	author, reviewer := d.holder(t, "payments", "author", both...), d.holder(t, "payments", "reviewer", both...)

	t.Run("with any of their tokens", func(t *testing.T) {
		job := author.run(t, waitsForApproval)
		requireRefused(t, author.approve(t, job), events.Forbidden, "token:author submitted this job")
		requireRefused(t, d.holder(t, "payments", "author", events.RoleAdmin).approve(t, job), events.Forbidden, "submitted this job")
		require.NoError(t, reviewer.approve(t, job))
		assert.Equal(t, events.Succeeded, author.settled(t, job.ID).State)
	})

	t.Run("with a token that came through their hands", func(t *testing.T) {
		lead := d.operator.with(issuer.Token(ssotest.Claims{"sub": "lead", "team": "payments", "roles": "admin"}))
		child := lead.mint(t, "deputy", events.RoleAdmin)
		grandchild := child.mint(t, "reviewer", events.RoleReview)
		job := lead.run(t, waitsForApproval)
		requireRefused(t, lead.approve(t, job), events.Forbidden, "oidc:corp:lead submitted")
		requireRefused(t, child.approve(t, job), events.Forbidden, "comes from oidc:corp:lead")
		requireRefused(t, grandchild.approve(t, job), events.Forbidden, "comes from oidc:corp:lead")
		require.NoError(t, grandchild.approve(t, author.run(t, waitsForApproval)), "it serves for the jobs of others")
	})

	t.Run("by having another retry it", func(t *testing.T) {
		job, ci := author.run(t, waitsForApproval), d.holder(t, "payments", "ci", both...)
		for _, retrier := range []caller{ci, d.operator.in("payments")} {
			_, err := author.Reject(t.Context(), job.ID, events.Review{})
			require.NoError(t, err)
			again, err := retrier.Retry(t.Context(), author.settled(t, job.ID).ID, nil)
			require.NoError(t, err)
			job = author.settled(t, again.ID)
		}
		for _, submitter := range []caller{author, ci, d.operator.in("payments")} {
			requireRefused(t, submitter.approve(t, job), events.Forbidden, "submitted this job, or an earlier try")
		}
		require.NoError(t, reviewer.approve(t, job))
	})

	t.Run("nor resolve", func(t *testing.T) {
		job := author.run(t, waitsForResolution)
		_, err := author.Resolve(t.Context(), job.ID, events.Resolution{})
		requireRefused(t, err, events.Forbidden, "cannot resolve it")
	})

	t.Run("unless the policy allows it", func(t *testing.T) {
		trusted := d.holder(t, "search", "author", both...)
		require.NoError(t, trusted.approve(t, trusted.run(t, waitsForApproval)))
	})

	// One name, by each way in.
	job := d.holder(t, "payments", "operator", events.RoleSubmit).run(t, "steps: [{approval: first}, {run: 'true'}, {approval: second}]")
	member := d.operator.with(issuer.Token(ssotest.Claims{"sub": "operator", "team": "payments", "roles": "review"}))
	require.NoError(t, member.approve(t, job))
	member.settled(t, job.ID)
	d.Setenv("TRIPLANE_TENANT", "payments")
	d.Run("approve", job.ID, "--json").Exits(0)
	d.Run("wait", job.ID).Exits(0)
	receipt := d.Evidence(job.ID).Receipt
	require.Len(t, receipt.Reviews, 2)
	assert.Equal(t, []string{"token:operator", "oidc:corp:operator", "operator"}, []string{receipt.SubmittedBy, receipt.Reviews[0].By, receipt.Reviews[1].By})
}

func TestTheLoneUserApprovesUntilThereAreTenants(t *testing.T) {
	t.Parallel()
	d := up(t, "{}")
	require.NoError(t, d.operator.approve(t, d.operator.run(t, waitsForApproval)))
	guest := d.holder(t, "default", "guest", events.RoleAdmin)
	requireRefused(t, guest.approve(t, guest.run(t, waitsForApproval)), events.Forbidden, "submitted this job")

	earlier := d.operator.run(t, waitsForApproval)
	assert.NotContains(t, earlier.SubmittedBy, ":")
	d.server.Stop()
	d.Configure(twoTenants + lax)
	d.start()
	assert.Contains(t, d.Run("approve", earlier.ID, "--json").Exits(2).Stderr, "operator submitted this job")
	require.NoError(t, guest.at(d.operator.Server).approve(t, earlier), "a token outlasts a restart, and the default tenant stays")
}
