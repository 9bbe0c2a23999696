package history

import (
	"bufio"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func count(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()
}

func TestStreamsGoOnAcrossRestartsOfIntake(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	intake := w.ServeAll()["intake"]
	id := w.Submit(fmt.Sprintf(`
steps:
  - {name: first, run: 'seq 1 20000; %[1]s; seq 20001 40000'}
  - {name: second, run: 'echo second; %[1]s; echo last'}
`, harness.Hold))
	history, logs := w.Start("history", id, "--follow"), w.Start("logs", id, "--follow")

	// The job goes on while intake is away: once in a stream that is stored by then, and once to its end.
	for _, printed := range []string{"\n20000\n", "second\n"} {
		logs.Await(printed)
		history.Await("assigned")
		intake.Kill()
		w.Release()
		intake = intake.Restart()
	}
	assert.Equal(t, count(1, 40000)+"second\nlast\n", logs.Wait().OK())
	followed := history.Wait().OK()
	assert.Equal(t, w.Run("history", id).OK(), followed)
}

// dawdler is a writer that waits to be told to proceed.
type dawdler struct {
	text    strings.Builder
	begun   atomic.Bool
	proceed chan struct{}
}

func (d *dawdler) Write(p []byte) (int, error) {
	d.begun.Store(true)
	<-d.proceed
	return d.text.Write(p)
}

func TestALogThatIsCutStaysWithItsTry(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	intake := w.ServeAll()["intake"]
	id := w.Submit(fmt.Sprintf("steps: [{name: flaky, retries: 1, run: 'u=$(cat /proc/sys/kernel/random/uuid); echo $u; %s; echo $u; exit 1'}]", harness.Hold))
	w.AwaitHold(1)
	out, done := &dawdler{proceed: make(chan struct{})}, make(chan error, 1)
	go func() {
		done <- w.Client().Log(t.Context(), id, client.Log{Step: "flaky", Stream: "stdout", Follow: true}, out)
	}()

	// The reader stands still in its first write until the second try has begun.
	w.Eventually("the reader has begun", out.begun.Load)
	intake.Kill()
	w.Release()
	intake.Restart()
	w.Await(id, func(s events.Status) bool { return s.Steps[0].Tries == 2 })
	close(out.proceed)
	w.Release()
	require.NoError(t, <-done)
	lines := strings.Fields(out.text.String())
	require.Len(t, lines, 2)
	assert.Equal(t, lines[0], lines[1])
}

func TestEventsAreSentFromARevision(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	id := w.Submit("steps: [{name: pause, wait_for: go}]")
	path := "/v1/jobs/" + id + "/events"
	revision := w.Await(id, isWaiting).Revision

	// The stream opens although there is nothing to send yet.
	live := get(t, w, path+"?after=0", "Accept", "text/event-stream", "Last-Event-ID", fmt.Sprint(revision))
	defer live.Body.Close()
	assert.Equal(t, "text/event-stream", live.Header.Get("Content-Type"))
	w.Run("signal", id, "go").OK()
	var sent, data string
	for lines := bufio.NewScanner(live.Body); lines.Scan(); {
		if field := regexp.MustCompile(`^(id|data): (.*)`).FindStringSubmatch(lines.Text()); field != nil && field[1] == "id" {
			sent += field[2] + "\n"
		} else if field != nil {
			data += field[2] + "\n"
		}
	}
	last := succeeds(t, w, id).Revision
	assert.Equal(t, count(revision+1, last), sent)

	_, header, lines := read(t, w, fmt.Sprint(path, "?follow=true&after=", revision))
	assert.Equal(t, "application/x-ndjson", header.Get("Content-Type"))
	assert.Equal(t, data, lines)
	_, _, array := read(t, w, fmt.Sprint(path, "?after=", revision))
	assert.JSONEq(t, "["+strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",")+"]", array)

	status, _, _ := read(t, w, path, "Accept", "text/event-stream", "Last-Event-ID", fmt.Sprint(last))
	assert.Equal(t, http.StatusNoContent, status)
	assert.Empty(t, w.Run("history", id, "--follow", "--after", fmt.Sprint(last)).OK())
	status, _, _ = read(t, w, path, "Accept", "text/event-stream", "Last-Event-ID", "last")
	assert.Equal(t, http.StatusBadRequest, status)
}
