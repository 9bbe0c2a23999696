package harness

import (
	"context"
	"errors"
	"slices"
	"strings"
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
	for deadline := time.Now().Add(w.Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("waited in vain until %s", what)
		}
	}
}
