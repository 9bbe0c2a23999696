package intake

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/joblog/logtest"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// readDespiteAFailedCall asks for a route of a job whose step main runs. The first call to its executor fails, as one
// that times out does.
func readDespiteAFailedCall(t *testing.T, route string, executor func(work.Tail) work.Chunk) string {
	b, ref := bustest.Start(t).Connect(), events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()}
	entries := logtest.Job{}.Entries()
	submission := entries[0].Request.Submit
	submission.Image, submission.Job.Steps = &events.Image{Reference: "tools:1"}, []contract.Step{{Name: "main", Run: contract.Command{Shell: "true"}}}
	entries[1].Cleanup, entries[1].Position = nil, events.Position{
		Phase: events.PhaseExecute, Assignment: &events.Assignment{Executor: "one", Task: events.Task{Kind: events.TaskRun, Name: "main", Try: 1}},
	}
	for _, entry := range entries {
		data, err := events.Encode(entry)
		require.NoError(t, err)
		_, err = b.Store(t.Context(), &nats.Msg{Subject: ref.LogSubject(), Data: data})
		require.NoError(t, err)
	}

	failed := false
	_, err := b.Conn.Subscribe(work.TailSubject("one"), func(call *nats.Msg) {
		var reply []byte
		tail, err := events.Decode[work.Tail](call.Data)
		if failed && err == nil {
			reply, err = events.Encode(executor(tail))
		}
		failed = true
		assert.NoError(t, errors.Join(err, call.Respond(reply)))
	})
	require.NoError(t, err)

	c, answer := &config.Config{}, httptest.NewRecorder()
	api := New(b, Options{Config: c, Stores: stores.Open(c, t.TempDir(), t.TempDir())}).AsOperator()
	api.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/jobs/"+ref.ID+route, nil))
	require.Equal(t, http.StatusOK, answer.Code, "%s", answer.Body)
	return answer.Body.String()
}

func TestAPullIsFollowedPastAFailedCall(t *testing.T) {
	calls := 0
	assert.Contains(t, readDespiteAFailedCall(t, "/pull", func(work.Tail) work.Chunk {
		calls++
		return work.Chunk{Pull: &events.Pull{Reference: "tools:1"}, Over: calls > 1}
	}), "tools:1")
}

func TestOnlyTheLastBytesAreSentAfterAFailedCall(t *testing.T) {
	const log = "first\nlast\n"
	assert.Equal(t, "last\n", readDespiteAFailedCall(t, "/logs/main/stdout?last=5", func(tail work.Tail) work.Chunk {
		return work.Chunk{Data: []byte(log[min(tail.Offset, int64(len(log))):]), Size: int64(len(log))}
	}))
}
