package joblog

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestATenantHasEverySlotAndItsBacklogHoldsNoOtherUp(t *testing.T) {
	t.Parallel()
	const slots, backlog = 3, 3 * perSlot * 2
	b := bustest.Start(t).Connect()
	l := New(b, stores.Local(t.TempDir(), t.TempDir()))
	queue := func(tenant string) {
		head, err := l.Load(t.Context(), events.Ref{Tenant: tenant, ID: events.NewID()})
		require.NoError(t, err)
		head, err = l.Append(t.Context(), head, next(head, "first"))
		require.NoError(t, err)
		item := work.Item{Job: head.Ref, Phase: head.Phase, Turn: head.Turn}
		_, err = bus.Publish(t.Context(), b, item.Subject(), item)
		require.NoError(t, err)
	}
	for range backlog {
		queue("a")
	}
	begun := make(chan string, 2*backlog)
	stuck, release := context.WithCancel(t.Context())
	defer release()
	bustest.Go(t, func(ctx context.Context) error {
		return l.Work(ctx, events.PhaseSeal, slots, func(_ context.Context, j job.Job) (*work.Report, error) {
			begun <- j.Tenant
			<-stuck.Done()
			return nil, nil
		})
	})
	for range slots {
		require.Equal(t, "a", bustest.Receive(t, begun))
	}
	queue("b")
	require.Equal(t, "b", bustest.Receive(t, begun))

	release()
	bustest.AwaitEmpty(t, b, bus.Work)
	assert.GreaterOrEqual(t, len(begun), backlog-slots, "what was put back is done too")
}

func TestTurnsThatArePutBackComeAgainAtAnEvenPace(t *testing.T) {
	s, now := newShares(1), time.Now()
	for range perSlot {
		share, _ := s.join("a", now, now)
		require.NotNil(t, share)
	}
	for i := range time.Duration(10_000) {
		share, away := s.join("a", now, now)
		require.Nil(t, share)
		require.Equal(t, briefly+i*pace, away)
	}
	_, away := s.join("a", now, now.Add(time.Hour))
	assert.Equal(t, awhile, away)
}
