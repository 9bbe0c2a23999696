package access

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestEachTenantHasItsOwnLimits(t *testing.T) {
	t.Parallel()
	d := up(t, lax+`
tenants:
  daily: {limits: {rate: 2/d}}
  curious: {limits: {read_rate: 1/d}}
  steady: {limits: {rate: 1/s}}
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

	// Each of these follows the last too soon, and the client waits.
	steady := d.holder(t, "steady", "ci", events.RoleSubmit)
	steady.submit(t, endsAtOnce)
	content := strings.Repeat("x", 1<<20)
	stored, err := steady.Upload(t.Context(), strings.NewReader(content))
	require.NoError(t, err)
	assert.Equal(t, events.BlobOf([]byte(content)), stored)
	steady.submit(t, endsAtOnce)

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
