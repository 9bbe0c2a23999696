package scrub

import (
	"encoding/json"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestRedactionCoversWhatCallersWroteAndLeavesTheLogAlone(t *testing.T) {
	doc, err := contract.Parse("job.yaml", []byte(`
name: CUST-1
input: {who: CUST-2}
env: {WHO: CUST-3}
labels: {who: CUST-4}
steps: [{run: echo CUST-5, env: {WHO: CUST-6}}, {run: [echo, CUST-7]}, {approval: CUST-8}]
agent_compute_contract: {input: {who: {default: CUST-9, enum: [CUST-2, CUST-9]}}}`))
	require.NoError(t, err)
	var j job.Job
	for _, e := range []*events.Entry{
		{Request: &events.Request{Submit: &events.Submission{Job: doc.Job}}},
		{Request: &events.Request{Signal: &events.Signal{Payload: json.RawMessage(`{"who": "CUST-10"}`)}}},
		{Action: &events.Action{Detail: "CUST-11", Reply: json.RawMessage(`"CUST-12"`), Intent: &events.Intent{Target: "/CUST-13"}}},
		{
			Request:  &events.Request{Cancel: &events.Cancel{Comment: "CUST-14"}},
			Position: events.Position{Outcome: &events.Outcome{Message: "CUST-14"}},
		},
	} {
		j = j.With(e)
	}
	customer := regexp.MustCompile(`CUST-\d+`)
	mentions := func(j job.Job) []string {
		text, err := json.Marshal(j.Log)
		require.NoError(t, err)
		return customer.FindAllString(string(text), -1)
	}
	before := mentions(j)
	require.Len(t, before, 17)
	require.Empty(t, mentions(Log(j, redact.New(nil, []*regexp.Regexp{customer}))))
	require.Equal(t, before, mentions(j))
}

func TestACommandThatNoExecutorSearchedKeepsItsTextOnlyWithoutGrants(t *testing.T) {
	shell := func(line string) events.Command {
		return events.Command{Exec: &events.Exec{Run: contract.Command{Shell: line}}}
	}
	texts := func(text string) []events.Command {
		return []events.Command{
			shell(text),
			{Exec: &events.Exec{Run: contract.Command{Args: []string{text}}, Env: map[string]string{"KEY": text}, Cwd: text, Background: true}},
			{Write: &events.FileWrite{Path: text, Mode: 0o600}},
			{Read: &events.FileRead{Path: text}},
		}
	}
	sealed := func(grants []string, end *events.CommandEnd) (commands []events.Command) {
		j := job.Job{}.With(&events.Entry{Request: &events.Request{Submit: &events.Submission{Grants: grants}}})
		for i, command := range texts("swordfish") {
			j = j.With(&events.Entry{Request: &events.Request{ID: strconv.Itoa(i), Command: &command}})
			if end != nil {
				ended := *end
				ended.Number = i + 1
				j = j.With(&events.Entry{Activity: &events.Activity{Ends: []events.CommandEnd{ended}}})
			}
		}
		for sent := range Log(j, redact.New(nil, nil)).Commands(0) {
			commands = append(commands, sent.Command)
		}
		return commands
	}
	granted := []string{"key"}
	for name, end := range map[string]*events.CommandEnd{
		"lost":    {Failure: &events.Failure{Reason: events.ReasonExecutorLost}},
		"skipped": {Failure: &events.Failure{Reason: events.ReasonNotStarted}},
		"pending": nil,
	} {
		require.Equal(t, texts(unsearched), sealed(granted, end), name)
		require.Equal(t, texts("swordfish"), sealed(nil, end), name)
	}
	ran := events.CommandEnd{Started: time.Unix(1, 0)}
	require.Equal(t, texts("swordfish"), sealed(granted, &ran), "the executor found nothing")
	ran.Redacted = new(shell("[redacted:key]"))
	require.Equal(t, *ran.Redacted, sealed(granted, &ran)[0])
}
