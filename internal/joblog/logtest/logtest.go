// Package logtest stores jobs as a scheduler would have, for tests of what happens to them afterwards.
package logtest

import (
	"cmp"
	"encoding/json"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Job describes one. The zero value is the default tenant's, and has just succeeded.
type Job struct {
	events.Ref
	Name, By string
	Labels   map[string]string
	// State is final, or Waiting for a signal.
	State events.State
	// Store is the blob store, At the time of the last change, and KeptUntil the end of the workspace.
	Store         string
	At, KeptUntil time.Time
}

// Entries returns the job's log: its submission, and the entry that gave it its state.
func (j Job) Entries() []*events.Entry {
	at := cmp.Or(j.At, time.Now())
	submission := &events.Submission{Job: contract.Job{Name: j.Name, Labels: j.Labels}.WithDefaults(), Stores: events.Stores{Blobs: j.Store}}
	last := &events.Entry{
		Revision: 2, Time: at, Cleanup: &events.Cleanup{KeptUntil: j.KeptUntil},
		Position: events.Position{Phase: events.PhaseDone, Outcome: &events.Outcome{State: cmp.Or(j.State, events.Succeeded)}},
	}
	if j.State == events.Waiting {
		last.Cleanup, last.Position = nil, events.Position{Phase: events.PhaseWait, Wait: &events.Wait{For: events.ForSignal}}
	}
	return []*events.Entry{{Revision: 1, Time: at, Request: &events.Request{By: j.By, Submit: submission}}, last}
}

// Store publishes the entries that a job's log lacks, and its status. It returns what the archive would keep.
func Store(t testing.TB, b *bus.Bus, j Job) archive.Record {
	t.Helper()
	ref := events.Ref{Tenant: cmp.Or(j.Tenant, events.DefaultTenant), ID: cmp.Or(j.ID, events.NewID())}
	begun, err := b.Last(t.Context(), bus.JobLog, ref.LogSubject())
	require.NoError(t, err)
	r := archive.Record{ID: ref.ID}
	for i, entry := range j.Entries() {
		data, err := events.Encode(entry)
		require.NoError(t, err)
		if r.Log = append(r.Log, data); begun == nil || i > 0 {
			_, err = b.Store(t.Context(), &nats.Msg{Subject: ref.LogSubject(), Data: data})
			require.NoError(t, err)
		}
	}
	folded, err := joblog.Fold(ref, r.Log)
	require.NoError(t, err)
	status := folded.Status()
	r.State, r.Ended = status.State, status.UpdatedAt
	r.Status, err = json.Marshal(status)
	require.NoError(t, err)
	r.Sequence, err = b.Store(t.Context(), &nats.Msg{Subject: ref.StatusSubject(), Data: r.Status})
	require.NoError(t, err)
	return r
}

// Archive moves some of the default tenant's jobs out of NATS, as one batch in the data directory.
func Archive(t testing.TB, a *archive.Archive, jobs ...archive.Record) {
	t.Helper()
	last, err := a.Settle(t.Context(), events.DefaultTenant)
	require.NoError(t, err)
	require.NoError(t, a.Add(t.Context(), last, map[string][]archive.Record{"": jobs}))
	_, err = a.Settle(t.Context(), events.DefaultTenant)
	require.NoError(t, err)
}
