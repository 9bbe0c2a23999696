// Package stores tests where files are kept: destinations, copies, holds, keys and S3.
package stores

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

func succeeded(t *testing.T, status events.Status) (id string) {
	t.Helper()
	require.Equal(t, events.Succeeded, status.State, "%s: %s", status.Reason, status.Message)
	return status.ID
}
