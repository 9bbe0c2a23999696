package prepare

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestOnlyWhatATenantStillKeepsCountsAgainstIt(t *testing.T) {
	p := &Preparer{Bus: bustest.Start(t).Connect(), Config: &config.Config{Tenants: map[string]config.Tenant{
		"few": {Limits: config.Limits{Sandboxes: 2}}, "small": {Limits: config.Limits{SnapshotSize: 10}},
	}}}
	keep := func(tenant, key, content string, life time.Duration) {
		_, err := kept.Sandboxes(p.Bus, tenant).Update(t.Context(), key, func(s *kept.Sandbox, _ bool) error {
			s.Key = key
			s.Add(kept.Snapshot{
				Snapshot: events.Snapshot{ID: events.NewID(), KeepLast: 3, ExpiresAt: time.Now().Add(life)},
				Work:     []kept.File{{Blob: events.BlobOf([]byte(content))}},
			})
			return nil
		})
		require.NoError(t, err)
	}
	room := func(tenant, key string) error { return p.checkRoom(t.Context(), tenant, key) }

	keep("few", "expired", "x", -time.Hour)
	keep("few", "first", "x", time.Hour)
	require.NoError(t, room("few", "second"))
	keep("few", "second", "x", time.Hour)
	require.ErrorContains(t, room("few", "third"), "as many persistent sandboxes as it may, which is 2")
	assert.NoError(t, room("few", "first"), "one that is there goes on")
	assert.NoError(t, room("few", ""), "a job that keeps nothing")

	keep("small", "expired", "0123456789", -time.Hour)
	keep("small", "first", "123456789", time.Hour)
	keep("small", "second", "123456789", time.Hour)
	require.NoError(t, room("small", "third"), "a shared file counts once")
	keep("small", "second", "0", time.Hour)
	require.ErrorContains(t, room("small", "first"), "take 10B, and may take 10B")
}
