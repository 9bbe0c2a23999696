package access

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// drive is one that the holder named submit created, and that no other submitter may remove.
func (s *stage) drive(t *testing.T) target {
	_, err := s.holder(t, "payments", "submit", events.RoleSubmit).CreateDrive(t.Context(), events.DriveRequest{Name: "spare", Size: contract.MiB})
	require.NoError(t, err)
	assert.Equal(t, http.StatusForbidden, s.ci.call(t, http.MethodDelete, "/v1/drives/spare", "").status)
	return target{id: "spare"}
}
