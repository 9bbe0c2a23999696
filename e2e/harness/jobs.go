package harness

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// RunJob writes job.yaml, runs it until it ends or waits for a person, and returns its status.
func (w *World) RunJob(yaml string, flags ...string) events.Status {
	w.t.Helper()
	return w.sendJob("run", yaml, flags)
}

// Submit writes job.yaml, submits it, and returns the job's id.
func (w *World) Submit(yaml string, flags ...string) string {
	w.t.Helper()
	return w.sendJob("submit", yaml, flags).ID
}

// TrySubmit is Submit for a job that may be Refused.
func (w *World) TrySubmit(yaml string, flags ...string) Result {
	w.t.Helper()
	w.Write("job.yaml", yaml)
	return w.Run(append([]string{"submit", "job.yaml", "--json"}, flags...)...)
}

// Refused requires that a command with --json was refused with a code, and returns why.
func Refused(t testing.TB, code events.Code, r Result) string {
	t.Helper()
	refusal := JSON[struct{ Error events.Error }](r.Exits(2)).Error
	require.Equal(t, code, refusal.Code, refusal.Message)
	return refusal.Message
}

// Plane is the line of a job file whose contract has only these fields of an execution plane.
func Plane(fields string) string {
	return "agent_compute_contract: {execution_plane: {" + fields + "}}\n"
}

func (w *World) sendJob(command, yaml string, flags []string) events.Status {
	w.t.Helper()
	w.Write("job.yaml", yaml)
	result := w.Run(append([]string{command, "job.yaml", "--json"}, flags...)...)
	status := JSON[events.Status](result)
	require.NotEmpty(w.t, status.ID, "the job was not accepted: %s", result)
	return status
}

// Await returns a job's status once it meets a condition, such as Final or events.Status.Settled. It uses Client.
func (w *World) Await(id string, condition func(events.Status) bool) events.Status {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), w.Patience)
	defer cancel()
	var last events.Status
	for status, err := range w.Client().Watch(ctx, id) {
		require.NoError(w.t, err, "the job's last status: %+v", last)
		if last = status; condition(status) {
			return status
		}
	}
	w.t.Fatalf("the job ended without meeting the condition: %+v", last)
	return last
}

// AwaitListed waits until lists have a job's present status. They follow its log, which Await reads, a moment later.
// It uses Client.
func (w *World) AwaitListed(id string) {
	w.t.Helper()
	api := w.Client()
	now, err := api.Status(w.t.Context(), id)
	require.NoError(w.t, err)
	w.Eventually("the list has caught up with "+id, func() bool {
		jobs, err := api.List(w.t.Context(), client.Filter{Search: id})
		require.NoError(w.t, err)
		return len(jobs) > 0 && jobs[0].Revision >= now.Revision
	})
}

// Final is the condition of a job that has its receipt.
func Final(status events.Status) bool { return status.State.Final() }

// Started is the condition of a job that has begun a command of setup, steps or checks.
func Started(name string) func(events.Status) bool {
	return func(status events.Status) bool {
		return slices.ContainsFunc(slices.Concat(status.Setup, status.Steps, status.Checks), func(step events.StepStatus) bool {
			return step.Name == name && step.Tries > 0
		})
	}
}

// AwaitOutput waits until the latest try of a command has printed text on its stdout. It uses Client.
func (w *World) AwaitOutput(id, step, text string) {
	w.t.Helper()
	w.Await(id, Started(step))
	ctx, cancel := context.WithTimeout(w.t.Context(), w.Patience)
	defer cancel()
	search := &finder{text: text}
	err := w.Client().Log(ctx, id, client.Log{Step: step, Stream: "stdout", Follow: true}, search)
	require.ErrorIs(w.t, err, errFound, "%s did not print %q, only %q", step, text, tail(search.seen.String()))
}

var errFound = errors.New("found")

// finder is a writer that stops its source once text has come.
type finder struct {
	text string
	seen strings.Builder
}

func (f *finder) Write(p []byte) (int, error) {
	if f.seen.Write(p); strings.Contains(f.seen.String(), f.text) {
		return len(p), errFound
	}
	return len(p), nil
}

// Eventually waits for something that gives no signal, such as the end of a process that is not the test's child.
func (w *World) Eventually(what string, holds func() bool) {
	w.t.Helper()
	for began := time.Now(); !holds(); {
		waited := time.Since(began)
		if waited > w.Patience {
			w.t.Fatalf("waited in vain until %s", what)
		}
		// A look may read all of /proc or start a command, and many a wait is for a lease to lapse.
		time.Sleep(min(max(waited/10, 10*time.Millisecond), 100*time.Millisecond))
	}
}
