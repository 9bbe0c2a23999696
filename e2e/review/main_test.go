// Package review tests, through the built binary, how a job waits for people and writes to other systems.
//
// A back-off takes seconds, so a test with many cases starts all of their jobs before it judges any.
package review

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

var statusOf = harness.JSON[events.Status]

// up starts a server on a config.
func up(t *testing.T, config string) *harness.World {
	t.Helper()
	w := harness.New(t)
	if config != "" {
		w.Configure(config)
	}
	w.Up()
	return w
}

// ends waits for a job to settle, and requires how it ended. A job that succeeded has no reason.
func ends(t *testing.T, w *harness.World, id string, reason events.Reason) events.Status {
	t.Helper()
	status := w.Await(id, events.Status.Settled)
	want := events.Outcome{State: events.Succeeded}
	if reason != "" {
		want = events.Outcome{State: reason.State(), Reason: reason}
	}
	require.Equal(t, want, events.Outcome{State: status.State, Reason: status.Reason}, "%s: %s", status.Name, status.Message)
	return status
}

func succeeds(t *testing.T, w *harness.World, id string) events.Status {
	t.Helper()
	return ends(t, w, id, "")
}

// waits requires that a job comes to this kind of wait before it ends, or needs a person for anything else.
func waits(t *testing.T, w *harness.World, id string, kind events.WaitKind) events.Status {
	t.Helper()
	status := w.Await(id, func(s events.Status) bool { return s.WaitingFor == kind || s.Settled() })
	require.Equal(t, kind, status.WaitingFor, "%s is %s: %s", status.Name, status.State, status.Message)
	return status
}

// refused runs a command that must be turned down with this code, and returns the message.
func refused(t *testing.T, w *harness.World, code events.Code, args ...string) string {
	t.Helper()
	return harness.Refused(t, code, w.Run(append(args, "--json")...))
}

// refusedJob is refused for a job file.
func refusedJob(t *testing.T, w *harness.World, job string) string {
	t.Helper()
	return refused(t, w, events.Invalid, "submit", w.Write("refused.yaml", job))
}

func history(t *testing.T, w *harness.World, id string) []events.Entry {
	t.Helper()
	log, err := w.Client().History(t.Context(), id)
	require.NoError(t, err)
	return log
}

func types(log []events.Entry) []string {
	var all []string
	for _, e := range log {
		all = append(all, e.Type)
	}
	return all
}

// outcomes tells what became of each try, as in "retry!? done": ! marks one that was learnt by asking
// afterwards, and ? one that may still have taken effect.
func outcomes(tries []events.Action) string {
	var words []string
	for _, try := range tries {
		word := string(try.Outcome)
		if try.Reconciled {
			word += "!"
		}
		if try.Unsure {
			word += "?"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// tries is what the receipt will list. Reading it from the log spares a test with many jobs their exports.
func tries(t *testing.T, w *harness.World, id string) []events.Action {
	t.Helper()
	var all []events.Action
	for _, e := range history(t, w, id) {
		if e.Action != nil && e.Action.Outcome != "" {
			all = append(all, *e.Action)
		}
	}
	return all
}

// held lists what jobs hold besides stored files, which a job that waits must keep.
func held(w *harness.World) []string {
	return slices.DeleteFunc(w.Leaks(), func(leak string) bool { return strings.HasPrefix(leak, "file blobs/") })
}

// seals returns the digests of a bundle's earlier seals.
func seals(t *testing.T, w *harness.World, e *harness.Evidence) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(e.Dir, "seals", "*"))
	require.NoError(t, err)
	var digests []string
	for _, path := range paths {
		digests = append(digests, events.BlobOf([]byte(w.Read(path))).Digest)
	}
	return digests
}

func parse[T any](t *testing.T, text []byte) T {
	t.Helper()
	var document T
	require.NoError(t, json.Unmarshal(text, &document), "%s", text)
	return document
}
