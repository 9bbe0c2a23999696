// Package history tests what becomes of jobs over time: their lists and streams, the archive, expiry and backups.
package history

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// keyed is a job that prints something new each time that it runs.
func keyed(key string) string {
	return "name: " + key + "\nidempotency_key: " + key + "\nsteps: [{name: greet, run: cat /proc/sys/kernel/random/uuid}]\n"
}

// archiveAtOnce is a config.
const archiveAtOnce = "history: {archive_after: 1s}\n"

func list(w *harness.World, flags ...string) []events.Status {
	return harness.JSON[[]events.Status](w.Run(append([]string{"list", "--json"}, flags...)...).Exits(0))
}

func ids(jobs []events.Status) []string {
	all := []string{}
	for _, status := range jobs {
		all = append(all, status.ID)
	}
	return all
}

func succeeds(t *testing.T, w *harness.World, id string) events.Status {
	t.Helper()
	status := w.Await(id, harness.Final)
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return status
}

func isWaiting(s events.Status) bool { return s.State == events.Waiting }

// listening are the flags of an `up` that World.Bus can reach.
var listening = []string{"--nats-listen", "127.0.0.1:0"}

func refOf(id string) events.Ref { return events.Ref{Tenant: events.DefaultTenant, ID: id} }

// inNATS reports whether a job has a log or a status there.
func inNATS(t *testing.T, b *bus.Bus, id string) bool {
	t.Helper()
	entry, err := b.Last(t.Context(), bus.JobLog, refOf(id).LogSubject())
	require.NoError(t, err)
	status, err := b.Last(t.Context(), bus.Statuses, refOf(id).StatusSubject())
	require.NoError(t, err)
	return entry != nil || status != nil
}

func awaitArchived(t *testing.T, w *harness.World, b *bus.Bus, ids ...string) {
	t.Helper()
	for _, id := range ids {
		w.Eventually(id+" is archived", func() bool { return !inNATS(t, b, id) })
	}
}
