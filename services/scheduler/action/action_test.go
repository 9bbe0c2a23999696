package action

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAnActionWaitsForItsEvidenceAndAsksAfterAnEarlierRun(t *testing.T) {
	dir, ended := t.TempDir(), time.Now()
	c := &config.Config{Stores: config.Stores{Evidence: map[string]config.Destination{"vault": {Copies: []config.Store{{Dir: dir}}}}}}
	a := &Actor{Config: c, Stores: stores.Open(c, t.TempDir(), t.TempDir())}
	j := job.Job{Ref: events.Ref{Tenant: "acme", ID: events.NewID()}, Submission: &events.Submission{Stores: events.Stores{Evidence: "vault"}}}
	j.Acting = &events.Action{Step: "notify", Name: "post", Try: 1}
	report, err := a.Act(t.Context(), j)
	require.ErrorContains(t, err, "away")
	assert.Nil(t, report, "it costs no try")

	require.NoError(t, os.WriteFile(filepath.Join(dir, blob.Marker), nil, 0o600))
	d := a.Stores.Destination("vault")
	custody, err := d.Custody(j.Ref)
	require.NoError(t, err)
	_, err = custody.Add(events.Custody{Event: events.EvidenceExpired, Time: ended})
	require.NoError(t, err)
	for _, resolved := range []struct {
		step  string
		after time.Duration
		asks  bool
	}{{"notify", time.Hour, false}, {"notify", -time.Hour, true}, {"other", time.Hour, true}} {
		j.Log = []*events.Entry{{
			Time: ended.Add(resolved.after), Request: &events.Request{Resolve: &events.Resolution{}}, Action: &events.Action{Step: resolved.step},
		}}
		asks, err := (&call{Job: j}).mayRepeat(d)
		require.NoError(t, err)
		assert.Equal(t, resolved.asks, asks, "%+v", resolved)
	}
}
