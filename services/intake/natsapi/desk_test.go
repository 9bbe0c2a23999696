package natsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/pkg/events"
)

// The end-to-end tests give a desk the real intake. Here Do is held and failed at chosen moments.
type bench struct {
	*testing.T
	bus *bus.Bus
}

func newBench(t *testing.T) bench {
	t.Parallel()
	return bench{t, bustest.Start(t).Connect("acme", "globex")}
}

func unlimited() error { return nil }

// echo names the job after its file.
func echo(_ context.Context, r Request) (string, error) { return string(r.File), nil }

func (b bench) serve(tenant string, spend func() error, do func(context.Context, Request) (string, error)) (stop func()) {
	return bustest.Go(b, (&Desk{Bus: b.bus, Tenant: tenant, Spend: spend, Allow: func(int) error { return nil }, Do: do}).Run)
}

func (b bench) publish(tenant, message string) {
	b.Helper()
	_, err := b.bus.Store(b.Context(), &nats.Msg{Subject: events.SubmitSubject(tenant), Data: []byte(message)})
	require.NoError(b, err)
}

func (b bench) send(tenant, id, job string) {
	b.publish(tenant, fmt.Sprintf(`{"request_id": %q, "job": %q}`, id, job))
}

func (b bench) stored(subject string) (reply events.Reply) {
	b.Helper()
	require.Eventually(b, func() bool {
		msg, _ := b.bus.Last(b.Context(), bus.RepliesOf(strings.Split(subject, ".")[2]), subject)
		return msg != nil && json.Unmarshal(msg.Data, &reply) == nil
	}, bustest.Patience, 5*time.Millisecond, "nothing on %s", subject)
	return reply
}

func TestOfTwoRequestsWithOneIDOnlyOneIsCarriedOut(t *testing.T) {
	b := newBench(t)
	begun, finish := make(chan string, 2), make(chan struct{})
	for range 2 {
		b.serve("acme", unlimited, func(ctx context.Context, r Request) (string, error) {
			begun <- string(r.File)
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return echo(ctx, r)
		})
	}
	b.send("acme", "r", "first")
	require.Equal(t, "first", bustest.Receive(t, begun))
	b.send("acme", "r", "second")
	assert.Equal(t, events.Conflict, b.stored(events.ConflictSubject("acme", "r")).Error.Code)

	close(finish)
	assert.Equal(t, events.Reply{RequestID: "r", JobID: "first"}, b.stored(events.ReplySubject("acme", "r")))
	bustest.AwaitEmpty(t, b.bus, bus.SubmissionsOf("acme"))
	assert.Empty(t, begun)
}

func TestARequestIsKeptUntilItHasAVerdict(t *testing.T) {
	b := newBench(t)
	failures := make(chan error, 2)
	failures <- events.Refuse(events.Unavailable, "no scheduler")
	failures <- errors.New("no store")
	held := make(chan struct{})
	stop := b.serve("acme", unlimited, func(ctx context.Context, _ Request) (string, error) {
		if len(failures) > 0 {
			return "", <-failures
		}
		close(held)
		<-ctx.Done()
		return "", events.Refuse(events.Invalid, "the input cannot be read: %v", ctx.Err())
	})
	b.send("acme", "r", "job")
	bustest.Receive(t, held)
	stop()

	b.serve("acme", unlimited, echo)
	assert.Equal(t, events.Reply{RequestID: "r", JobID: "job"}, b.stored(events.ReplySubject("acme", "r")))
}

func TestARequestThatIsGivenUpIsAnswered(t *testing.T) {
	b := newBench(t)
	b.serve("acme", unlimited, func(_ context.Context, r Request) (string, error) {
		assert.WithinDuration(t, time.Now(), r.Stored, bustest.Patience)
		return "", GiveUp(events.Refuse(events.Unavailable, "no registry"))
	})
	b.send("acme", "r", "job")
	assert.Equal(t, events.Unavailable, b.stored(events.ReplySubject("acme", "r")).Error.Code)
}

func TestATenantOverItsRateIsSlowedAndHoldsUpNoOther(t *testing.T) {
	b := newBench(t)
	for i := range 5 * slots {
		b.send("acme", fmt.Sprint(i), "job")
	}
	var open atomic.Bool
	b.serve("acme", func() error {
		if open.Load() {
			return nil
		}
		return &events.Error{Code: events.RateLimited, RetryAfter: 1}
	}, echo)
	b.serve("globex", unlimited, echo)
	b.send("globex", "0", "other")
	assert.Equal(t, "other", b.stored(events.ReplySubject("globex", "0")).JobID)
	early, err := b.bus.Next(t.Context(), bus.RepliesOf("acme"), events.ReplySubject("acme", "*"), 0)
	require.NoError(t, err)
	assert.Nil(t, early)

	open.Store(true)
	for i := range 5 * slots {
		assert.Equal(t, "job", b.stored(events.ReplySubject("acme", fmt.Sprint(i))).JobID)
	}
}

func TestWhatCannotBeAnsweredIsADeadLetterWhateverItsSize(t *testing.T) {
	b := newBench(t)
	b.serve("acme", unlimited, echo)
	b.send("acme", "*", "job")
	for range 2 {
		b.publish("acme", "\x82\xaarequest_id\xa2r\xff\xa3job\xa1j")
	}
	b.publish("acme", strings.Repeat("x", int(b.bus.Conn.MaxPayload())))
	bustest.AwaitEmpty(t, b.bus, bus.SubmissionsOf("acme"))
	letters, err := b.bus.DeadLetters(t.Context())
	require.NoError(t, err)
	require.Len(t, letters, 4)
	for _, letter := range letters {
		assert.Contains(t, letter.Error, "request_id")
	}
}

func TestARequestCountsOnceAndKeepsItsNoteFromTryToTry(t *testing.T) {
	b := newBench(t)
	var spent atomic.Int32
	b.serve("acme", func() error { spent.Add(1); return nil }, func(ctx context.Context, r Request) (string, error) {
		if r.Noted == "" {
			return "", errors.Join(r.Note(ctx, "noted"), errors.New("no store"))
		}
		return r.Noted, nil
	})
	b.send("acme", "r", "job")
	assert.Equal(t, "noted", b.stored(events.ReplySubject("acme", "r")).JobID)
	assert.EqualValues(t, 1, spent.Load())
}

func TestATenantsAnswersAreShortAndCrowdOutNoOthers(t *testing.T) {
	b := newBench(t)
	b.serve("globex", unlimited, echo)
	b.send("globex", "r", "kept")
	b.stored(events.ReplySubject("globex", "r"))

	// This stands for a flood: the tenant's stream has room for just one claim and one answer.
	js := bustest.JetStream(t, b.bus.Conn)
	stream, err := js.Stream(t.Context(), string(bus.RepliesOf("acme")))
	require.NoError(t, err)
	config := stream.CachedInfo().Config
	config.MaxMsgs = 2
	_, err = js.UpdateStream(t.Context(), config)
	require.NoError(t, err)
	b.serve("acme", unlimited, func(_ context.Context, r Request) (string, error) {
		return "", events.Refuse(events.NotFound, "there is no %s", r.File)
	})
	for _, id := range []string{"1", "2"} {
		b.send("acme", id, strings.Repeat("<", 500<<10))
		assert.Less(t, len(b.stored(events.ReplySubject("acme", id)).Error.Message), 2<<10)
	}
	assert.Equal(t, "kept", b.stored(events.ReplySubject("globex", "r")).JobID)
}
