package evidence

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestTheTraceHasCommandsThatNoSandboxRan(t *testing.T) {
	sent := func(key string) *events.Entry {
		return &events.Entry{Request: &events.Request{ID: key, Command: &events.Command{Read: &events.FileRead{Path: key}}}}
	}
	var j job.Job
	for _, e := range []*events.Entry{
		{Request: &events.Request{Submit: &events.Submission{Job: contract.Job{Steps: []contract.Step{{Name: "work", Open: true}}}}}},
		sent("skipped"),
		// The executor hands the job back before it has made a sandbox, so this try leaves no run.
		{Position: events.Position{Assignment: &events.Assignment{Task: events.Task{Name: "work", Try: 1}}}},
		{Activity: &events.Activity{Ends: []events.CommandEnd{{Number: 1, Failure: &events.Failure{Reason: events.ReasonNotStarted}}}}},
		sent("pending"),
	} {
		j = j.With(e)
	}
	var trace strings.Builder
	require.NoError(t, (&gathering{Job: j}).trace(&trace))
	states := map[string]events.State{}
	for text := range strings.Lines(trace.String()) {
		var line receipt.TraceLine
		require.NoError(t, json.Unmarshal([]byte(text), &line))
		states[line.Sent.Key] = line.Sent.State
	}
	assert.Equal(t, map[string]events.State{"skipped": events.Skipped, "pending": events.Pending}, states)
}
