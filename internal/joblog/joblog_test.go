package joblog

import (
	"context"
	"os"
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

var ref = events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()}

// next is an entry that gives the job a new turn in the phase seal.
func next(head Head, kind string) *events.Entry {
	e := &events.Entry{Revision: head.Revision() + 1, Type: kind}
	e.Position = events.Position{Phase: events.PhaseSeal, Turn: e.Revision}
	if !head.Exists() {
		e.Request = &events.Request{Submit: &events.Submission{}}
	}
	return e
}

func load(t *testing.T, l *Log) Head {
	t.Helper()
	head, err := l.Load(t.Context(), ref)
	require.NoError(t, err)
	return head
}

func add(t *testing.T, l *Log, kind string) {
	t.Helper()
	head := load(t, l)
	_, err := l.Append(t.Context(), head, next(head, kind))
	require.NoError(t, err)
}

func kinds(head Head) []string {
	var all []string
	for _, e := range head.Log {
		all = append(all, e.Type)
	}
	return all
}

func TestOnlyOneOfTwoWritersAppends(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	winner, loser := New(server.Connect(), stores.Local(t.TempDir(), t.TempDir())), New(server.Connect(), stores.Local(t.TempDir(), t.TempDir()))
	assert.False(t, load(t, loser).Exists())
	for _, kind := range []string{"first", "second"} {
		stale := load(t, loser)
		add(t, winner, kind)
		_, err := loser.Append(t.Context(), stale, next(stale, "late"))
		require.ErrorIs(t, err, bus.ErrConflict)
	}
	add(t, loser, "third")
	assert.Equal(t, []string{"first", "second", "third"}, kinds(load(t, winner)))
}

func TestALogWithAGapOrGarbageIsNotRead(t *testing.T) {
	t.Parallel()
	for cause, damage := range map[string]any{"entry 2 is missing": events.Entry{Revision: 3}, "decode": "no entry"} {
		b := bustest.Start(t).Connect()
		l := New(b, stores.Local(t.TempDir(), t.TempDir()))
		add(t, l, "first")
		_, err := bus.Publish(t.Context(), b, ref.LogSubject(), damage)
		require.NoError(t, err)
		_, err = l.Load(t.Context(), ref)
		require.ErrorContains(t, err, cause)
	}
}

func TestWhatAServerHasLostIsForgotten(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	b := server.Connect()
	l := New(b, stores.Local(t.TempDir(), t.TempDir()))
	add(t, l, "lost")

	server.Stop()
	require.NoError(t, os.RemoveAll(server.Dir))
	server.Resume()
	add(t, New(server.Connect(), stores.Local(t.TempDir(), t.TempDir())), "kept")
	require.Eventually(t, func() bool { return b.Conn.Stats().Reconnects > 0 && b.Conn.IsConnected() }, bustest.Patience, 10*time.Millisecond)
	assert.Equal(t, []string{"kept"}, kinds(load(t, l)))
}

func TestWorkDoesOnlyThePresentTurn(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	l := New(b, stores.Local(t.TempDir(), t.TempDir()))
	add(t, l, "first")
	add(t, l, "second")
	unknown := events.Ref{Tenant: ref.Tenant, ID: events.NewID()}
	for _, item := range []work.Item{
		{Job: ref, Phase: events.PhaseSeal, Turn: 1}, {Job: ref, Phase: events.PhaseSeal, Turn: 2},
		{Job: ref, Phase: events.PhaseClean, Turn: 2}, {Job: unknown, Phase: events.PhaseSeal},
	} {
		_, err := bus.Publish(t.Context(), b, item.Subject(), item)
		require.NoError(t, err)
	}
	done := make(chan events.Phase, 4)
	for _, phase := range []events.Phase{events.PhaseSeal, events.PhaseClean} {
		bustest.Go(t, func(ctx context.Context) error {
			return l.Work(ctx, phase, 1, func(context.Context, job.Job) (*work.Report, error) {
				done <- phase
				return &work.Report{Seal: &events.Seal{}}, nil
			})
		})
	}
	bustest.AwaitEmpty(t, b, bus.Work)

	require.Len(t, done, 1)
	assert.Equal(t, events.PhaseSeal, <-done)
	msg, err := b.Last(t.Context(), bus.Reports, bus.ReportSubject(ref))
	require.NoError(t, err)
	report, err := events.Decode[work.Report](msg.Data)
	require.NoError(t, err)
	assert.Equal(t, work.Report{Turn: 2, Seal: &events.Seal{}}, report)
}

func TestJobsThatHaveEndedAreForgottenFirst(t *testing.T) {
	t.Parallel()
	l := New(bustest.Start(t).Connect(), stores.Local(t.TempDir(), t.TempDir()))
	add(t, l, "first")
	for range recent {
		var ended Head
		ended.Ref, ended.Outcome = events.Ref{Tenant: ref.Tenant, ID: events.NewID()}, &events.Outcome{}
		l.remember(ended)
	}
	_, remembered := l.Recall(ref)
	assert.True(t, remembered)
	assert.Equal(t, 1+recentEnds, l.known.Len())
}
