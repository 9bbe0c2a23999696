package machine_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// openRequest fills in one for an open step, if the command is that.
func openRequest(c command, r *events.Request) bool {
	switch c.verb {
	case "exec":
		r.ID, r.By = cmp.Or(c.options["key"], r.ID), cmp.Or(c.options["by"], r.By)
		r.Command = &events.Command{Exec: &events.Exec{Run: contract.Command{Shell: c.object}}}
	case "stop":
		r.Stop = &events.Stop{}
	case "close":
		r.Close = &events.Close{}
	case "narrow":
		r.Network = &events.NetworkChange{Narrow: &contract.StepNetwork{}}
		for _, host := range c.list("to") {
			r.Network.Narrow.Allow = append(r.Network.Narrow.Allow, contract.NetworkRule{Host: host})
		}
	case "widen":
		r.Network = &events.NetworkChange{Widen: []string{c.object}}
	default:
		return false
	}
	return true
}

func (s *script) activity(c command) *work.Activity {
	a := &work.Activity{Executor: cmp.Or(s.Assignment, &events.Assignment{}).Executor, Serial: c.number("serial", s.Opening.Heard+1)}
	for _, number := range c.list("ended") {
		n, _ := strconv.Atoi(number)
		a.Ends = append(a.Ends, events.CommandEnd{Number: n, Started: s.now, ExitCode: new(0)})
	}
	if c.has("saved") {
		a.Checkpoint = &events.Checkpoint{Layer: events.Blob{Digest: fmt.Sprint("layer", a.Serial), Size: 1}, Replaces: c.number("replaces", 0)}
	}
	if hook := c.options["resumed"]; hook != "" {
		a.Resumed = &events.Run{Stage: events.StageResume, Name: hook, Try: 1, Epoch: s.Attempt.Epoch}
	}
	return a
}

func describeBrief(b *work.Brief) string {
	var words []string
	for _, c := range b.Commands {
		words = append(words, strconv.Itoa(c.Number))
	}
	for _, change := range b.Network {
		if change.Narrow != nil {
			words = append(words, fmt.Sprint("narrow", change.Narrow.Allow))
		} else {
			words = append(words, fmt.Sprint("widen", change.Widen))
		}
	}
	switch {
	case b.Opening.Closed:
		words = append(words, "close")
	case b.Opening.Stopping:
		words = append(words, "stop")
	}
	return strings.Join(append([]string{"brief"}, words...), " ")
}

func describeCommands(j job.Job) (lines []string) {
	for c := range j.Commands(0) {
		line := fmt.Sprintf("   command %d, %s: %s", c.Number, c.Exec.Run, c.State)
		switch {
		case c.Saved:
			line += ", saved"
		case c.RolledBack:
			line += ", rolled back"
		}
		lines = append(lines, line)
	}
	return lines
}

func auditOpen(before job.Job, e *events.Entry) string {
	j, ended := before.With(e), map[int]bool{}
	for _, end := range cmp.Or(e.Activity, &events.Activity{}).Ends {
		if c, sent := before.Command(end.Number); !sent || c.End != nil || ended[end.Number] {
			return "a command ends twice, or without having been sent"
		}
		ended[end.Number] = true
	}
	switch change := cmp.Or(e.Activity, &events.Activity{}).Network; {
	case e.Request != nil && e.Request.Command != nil && before.Closed():
		return "a closed job took a command"
	case change != nil && change.Narrow == nil && (e.Request == nil || e.Request.Approve == nil || !slices.Equal(change.Widen, before.Wait.Hosts)):
		return "the network was widened by other than what a reviewer approved"
	case j.Phase == events.PhaseClean && slices.ContainsFunc(j.Log[j.Seal.Envelope.Size:], func(e *events.Entry) bool { return e.Activity != nil }):
		return "the last seal lacks something of the open step"
	case len(j.Unfinished()) > 0 && (j.Phase == events.PhaseClean || j.Wait != nil && j.Wait.For == events.ForCommand):
		return "a command waits for a sandbox that nothing will make"
	}
	return ""
}

func TestAnOpenJobsCommandsAndNetworkChangesAreBounded(t *testing.T) {
	spec, err := contract.Resolve(contract.Job{Steps: []contract.Step{{Open: true}}}, nil)
	require.NoError(t, err)
	s := newScript(spec)
	send := func(format string, args ...any) *events.Error {
		event, err := s.event(parseCommand(fmt.Sprintf(format, args...)))
		require.NoError(t, err)
		_, verdict := s.deliver(event)
		return verdict.Refusal
	}
	require.Nil(t, send("submit"))
	require.Nil(t, send("claim"))

	for i := range events.MaxNetworkChanges {
		require.Nil(t, send("narrow to=host%d.test", i))
	}
	require.Equal(t, events.Conflict, send("narrow to=more.test").Code)
	require.Nil(t, send("narrow"), "the network can always be shut")
	require.Nil(t, send("narrow"))
	require.Len(t, s.NetworkChanges(), events.MaxNetworkChanges+1)

	for range events.MaxUnfinished {
		require.Nil(t, send("exec true"))
	}
	require.Equal(t, events.RateLimited, send("exec true").Code)
	for n := 1; s.CommandCount() < events.MaxCommands; n++ {
		require.Nil(t, send("did ended=%d", n))
		require.Nil(t, send("exec true key=k%d", n))
	}
	require.Contains(t, send("exec true").Message, "which is the most: close it")
	require.Nil(t, send("exec true key=k1"), "a repeat is still answered")
}
