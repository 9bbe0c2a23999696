package access

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestOnlyATenantsOwnUploadIsHeld(t *testing.T) {
	t.Parallel()
	d := up(t, twoTenants+lax)
	owner, other := d.holder(t, "payments", "ci", events.RoleSubmit), d.holder(t, "search", "ci", events.RoleSubmit)
	ledger, err := owner.Upload(t.Context(), strings.NewReader("the ledger"))
	require.NoError(t, err)
	send := func(c caller, digest string) (stored events.Blob) {
		answer := c.call(t, http.MethodPost, "/v1/blobs?unless_held="+digest, "the body")
		require.Equal(t, http.StatusOK, answer.status, answer)
		require.NoError(t, json.Unmarshal([]byte(answer.body), &stored))
		return stored
	}
	body := events.BlobOf([]byte("the body"))
	assert.Equal(t, ledger, send(owner, ledger.Digest))
	assert.Equal(t, body, send(other, ledger.Digest))
	assert.Equal(t, body, send(owner, "no-digest"))
}
