package access

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestEachTenantHasItsOwnLimits(t *testing.T) {
	t.Parallel()
	d := up(t, lax+`
tenants:
  daily: {limits: {rate: 2/d}}
  curious: {limits: {read_rate: 1/d}}
  small: {limits: {request_size: 1KiB, upload_size: 2KiB}}`)
	api := describe(t, d.operator)

	daily := d.holder(t, "daily", "ci", events.RoleAdmin)
	job := daily.run(t, waitsForApproval)
	daily.submit(t, endsAtOnce)
	limited := d.holder(t, "daily", "another", events.RoleSubmit).call(t, http.MethodPost, "/v1/jobs", endsAtOnce)
	require.NoError(t, api.check(t, "POST /v1/jobs", limited))
	problem := problemIn(t, limited)
	assert.Equal(t, events.RateLimited, problem.Code)
	assert.Equal(t, strconv.Itoa(problem.RetryAfter), limited.header.Get("Retry-After"))
	assert.InDelta(t, 12*3600, problem.RetryAfter, 600)
	assert.Contains(t, machine(t, daily.Server, daily.Token).Run("cancel", job.ID).Exits(2).Stderr, "over its rate of 2/d")
	_, err := daily.Reject(t.Context(), job.ID, events.Review{})
	require.NoError(t, err, "submissions use up no other role's allowance")

	curious := d.holder(t, "curious", "dashboard", events.RoleRead)
	curious.identity(t)
	assert.Equal(t, http.StatusTooManyRequests, curious.call(t, http.MethodGet, "/v1/jobs", "").status)
	_, err = curious.with("").SignIn(t.Context(), events.SignIn{Token: curious.Token})
	requireRefused(t, err, events.RateLimited, "over its rate of 1/d")

	// An upload is refused before any of it is sent, so that the client can send it later.
	file := strings.NewReader("the ledger")
	patient := daily.changed(func(c *client.Client) {
		c.HTTP = &http.Client{Transport: &http.Transport{ExpectContinueTimeout: d.Patience}}
	})
	_, err = patient.Upload(t.Context(), file)
	requireRefused(t, err, events.RateLimited, "try again in")
	assert.EqualValues(t, file.Size(), file.Len())

	small := d.holder(t, "small", "ci", events.RoleSubmit)
	job = small.submit(t, waitsForSignal)
	for path, limit := range map[string]int{"/v1/jobs": 1024, "/v1/jobs/" + job.ID + "/cancel": 1024, "/v1/blobs": 2048} {
		body := "{}"
		if path == "/v1/jobs" {
			body = waitsForSignal
		}
		body += strings.Repeat(" ", limit-len(body))
		assert.Equal(t, events.TooLarge, problemIn(t, small.call(t, http.MethodPost, path, body+" ")).Code, path)
		assert.Equal(t, http.StatusOK, small.call(t, http.MethodPost, path, body).status, path)
	}
}

func TestAHugeSourceOrFileIsRefusedUnread(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure("tenants: {default: {limits: {upload_size: 1MiB}}}\n" + lax)
	require.NoError(t, os.Truncate(w.Write("shop/dump.sql", ""), 100<<30))
	for _, field := range []string{"source: {dir: shop}", "files: {dump: {path: shop/dump.sql}}"} {
		w.Write("job.yaml", field+"\nsteps: [{run: 'true'}]")
		assert.Contains(t, w.Run("submit", "job.yaml").Exits(2).Stderr, "larger than 1MiB, the tenant's upload_size: it has 100GiB or more")
	}
}
