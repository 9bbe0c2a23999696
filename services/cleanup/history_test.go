package cleanup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/joblog/logtest"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const day = 24 * time.Hour

// historian is a cleanup service that acts only when it is told the time.
type historian struct {
	*service
	t    *testing.T
	jobs []archive.Record
}

func newHistorian(t *testing.T, h config.History) *historian {
	t.Parallel()
	b, files := bustest.Start(t).Connect(), stores.Local(t.TempDir(), t.TempDir())
	return &historian{service: &service{bus: b, logs: joblog.New(b, files), stores: files, config: &config.Config{History: h}}, t: t}
}

func (h *historian) store(jobs ...logtest.Job) {
	for _, j := range jobs {
		h.jobs = append(h.jobs, logtest.Store(h.t, h.bus, j))
	}
}

func (h *historian) ref(i int) events.Ref {
	return events.Ref{Tenant: events.DefaultTenant, ID: h.jobs[i].ID}
}

// after returns a letter for each job, once its time has come: N for in NATS, A for archived, E for expired.
func (h *historian) after(d time.Duration) (places string) {
	h.t.Helper()
	ctx, now := h.t.Context(), time.Now().Add(d)
	require.NoError(h.t, h.archiveDue(ctx, events.DefaultTenant, now))
	if h.config.History.ExpireAfter > 0 {
		require.NoError(h.t, h.expireDue(ctx, events.DefaultTenant, now))
	}
	for i := range h.jobs {
		head, err := h.logs.Load(ctx, h.ref(i))
		require.NoError(h.t, err)
		status, err := h.bus.Last(ctx, bus.Statuses, h.ref(i).StatusSubject())
		require.NoError(h.t, err)
		switch {
		case head.Expired && status == nil:
			places += "E"
		case head.Archived && status == nil:
			places += "A"
		case head.Exists() && status != nil:
			places += "N"
		default:
			places += "?"
		}
	}
	return places
}

func TestJobsBeyondTheRecentAreArchivedAndByDefaultNeverExpire(t *testing.T) {
	h := newHistorian(t, config.History{KeepRecent: 2})
	h.store(logtest.Job{State: events.Waiting})
	h.store(make([]logtest.Job, 7)...)
	assert.Equal(t, "NNNNNNNN", h.after(0), "subscribers get a while to see a final status")
	assert.Equal(t, "NAAAANNN", h.after(afterglow))
	assert.Equal(t, "NAAAANNN", h.after(10_000*day))
}

func TestLookingForFinishedJobsReadsAWaitingOneOnce(t *testing.T) {
	h := newHistorian(t, config.History{KeepRecent: 1})
	h.store(logtest.Job{})
	h.store(slices.Repeat([]logtest.Job{{State: events.Waiting}}, 20)...)
	requests := func() uint64 {
		before := h.bus.Conn.Stats().OutMsgs
		require.NoError(t, h.archiveDue(t.Context(), events.DefaultTenant, time.Now().Add(day)))
		return h.bus.Conn.Stats().OutMsgs - before
	}
	assert.Greater(t, requests(), uint64(20))
	assert.Less(t, requests(), uint64(6))

	h.store(logtest.Job{}, logtest.Job{})
	assert.Equal(t, "A"+strings.Repeat("N", 20)+"AN", h.after(day), "those that end later are still found")
}

func TestAStatusThatCameBackIsPurgedAgain(t *testing.T) {
	h := newHistorian(t, config.History{ArchiveAfter: contract.Duration(day)})
	h.store(logtest.Job{}, logtest.Job{At: time.Now().Add(day)})
	assert.Equal(t, "NN", h.after(day/2))
	assert.Equal(t, "AN", h.after(day*3/2))
	_, err := h.bus.Store(t.Context(), &nats.Msg{Subject: h.ref(0).StatusSubject(), Data: h.jobs[0].Status})
	require.NoError(t, err)
	assert.Equal(t, "AA", h.after(3*day))
}

func TestRivalCleanupsArchiveEachJobOnce(t *testing.T) {
	h := newHistorian(t, config.History{KeepRecent: 3})
	h.store(make([]logtest.Job, 15)...)
	var rivals errgroup.Group
	for range 3 {
		rival := &service{bus: h.bus, logs: joblog.New(h.bus, h.stores), config: h.config}
		rivals.Go(func() error {
			for {
				if err := rival.archiveDue(t.Context(), events.DefaultTenant, time.Now().Add(day)); !errors.Is(err, bus.ErrConflict) {
					return err
				}
			}
		})
	}
	require.NoError(t, rivals.Wait())
	assert.Equal(t, "AAAAAAAAAAAANNN", h.after(0))
	files, err := h.stores.History(events.DefaultTenant, "").Names("")
	require.NoError(t, err)
	assert.Len(t, files, 4)
}

func TestArchivingWaitsForAWebhookAndForABackup(t *testing.T) {
	h := newHistorian(t, config.History{ArchiveAfter: contract.Duration(day)})
	h.config.Tenants = map[string]config.Tenant{events.DefaultTenant: {Webhooks: []config.Webhook{{Name: "ci"}}}}
	seen := make(chan string, 2)
	feed := func(ctx context.Context) error {
		return h.bus.Consume(ctx, bus.HookFeed(events.DefaultTenant, "ci"), 1, func(_ context.Context, m bus.Message) error {
			seen <- m.Subject
			return nil
		})
	}
	h.store(logtest.Job{})
	stop := bustest.Go(t, feed)
	bustest.Receive(t, seen)
	require.Eventually(t, func() bool { return h.after(2*day) == "A" }, bustest.Patience, 10*time.Millisecond)
	stop()
	h.store(logtest.Job{})
	assert.Equal(t, "AN", h.after(2*day))

	h.config.Tenants = nil
	cleaning := bus.WorkQueue(events.PhaseClean)
	require.NoError(t, h.bus.Suspend(t.Context(), cleaning, time.Hour))
	require.ErrorIs(t, h.archiveDue(t.Context(), events.DefaultTenant, time.Now().Add(2*day)), errBackup)
	require.NoError(t, h.bus.Resume(t.Context(), cleaning))
	assert.Equal(t, "AA", h.after(2*day))
}

func TestALogStaysInItsOwnStoreAndNeedsNoOther(t *testing.T) {
	h := newHistorian(t, config.History{ArchiveAfter: contract.Duration(day)})
	far := t.TempDir()
	h.config.Stores.Blobs = map[string]config.Store{"near": {Dir: t.TempDir()}, "far": {Dir: far}}
	for _, store := range h.config.Stores.Blobs {
		require.NoError(t, os.WriteFile(filepath.Join(store.Dir, ".triplane-store"), nil, 0o600))
	}
	h.stores = stores.Open(h.config, t.TempDir(), t.TempDir())
	h.logs = joblog.New(h.bus, h.stores)
	h.store(logtest.Job{Store: "near"}, logtest.Job{Store: "far"}, logtest.Job{Store: "near"})
	require.Equal(t, "AAA", h.after(2*day))

	require.NoError(t, os.RemoveAll(far))
	logs := joblog.New(h.bus, h.stores)
	for _, ref := range []events.Ref{h.ref(0), h.ref(2), {Tenant: events.DefaultTenant, ID: events.NewID()}} {
		_, err := logs.Load(t.Context(), ref)
		require.NoError(t, err)
	}
	_, err := logs.Load(t.Context(), h.ref(1))
	require.Error(t, err)
}
