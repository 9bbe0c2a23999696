package webhook

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func secret(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

type bench struct {
	*testing.T
	bus    *bus.Bus
	config *config.Config
	dir    string
}

func newBench(t *testing.T) bench {
	t.Parallel()
	b := bench{T: t, bus: bustest.Start(t).Connect(), dir: t.TempDir()}
	b.config = &config.Config{Credentials: map[string]config.Credential{
		"new": {FromFile: b.write("new", secret("n"))}, "old": {FromFile: b.write("old", secret("o"))},
	}}
	return b
}

func (b bench) write(name, content string) string {
	path := filepath.Join(b.dir, name)
	require.NoError(b, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// call is what a receiver got.
type call struct {
	header http.Header
	body   string
}

func (c call) verify(secret string) (events.Webhook, error) {
	return client.VerifyWebhook(&http.Request{Header: c.header, Body: io.NopCloser(strings.NewReader(c.body))}, secret)
}

// receiver has a certificate of its own, and answers as it is told to, if it is.
func (b bench) receiver(name string, answer http.HandlerFunc) (config.Webhook, <-chan call) {
	calls := make(chan call, 100)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- call{r.Header, string(body)}
		if answer != nil {
			answer(w, r)
		}
	}))
	b.Cleanup(server.Close)
	ca := b.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return config.Webhook{Name: name, URL: server.URL + "/hook?token=private", Credential: "new", CAFile: ca}, calls
}

func (b bench) run(w config.Webhook) (stop func()) {
	since := time.Now()
	return bustest.Go(b, func(ctx context.Context) error {
		return (&Hook{Webhook: w, Bus: b.bus, Config: b.config, Tenant: "acme"}).Run(ctx, since)
	})
}

func (b bench) publish(s events.Status) {
	b.Helper()
	data, err := json.Marshal(s)
	require.NoError(b, err)
	_, err = b.bus.Store(b.Context(), &nats.Msg{Subject: events.Ref{Tenant: s.Tenant, ID: s.ID}.StatusSubject(), Data: data})
	require.NoError(b, err)
}

func ended(id string) events.Status {
	return events.Status{Tenant: "acme", ID: id, State: events.Failed}
}

func waiting(id string, kind events.WaitKind, turn int) events.Status {
	return events.Status{Tenant: "acme", ID: id, State: events.Waiting, WaitingFor: kind, Wait: &events.Wait{For: kind, Turn: turn}}
}

func (b bench) next(calls <-chan call) events.Webhook {
	b.Helper()
	c := bustest.Receive(b, calls)
	event, err := c.verify(secret("n"))
	require.NoError(b, err)
	require.Equal(b, event.ID, c.header.Get("Webhook-Id"))
	return event
}

// settle waits until the webhooks have dealt with every status.
func (b bench) settle(hooks ...config.Webhook) {
	b.Helper()
	end, err := b.bus.End(b.Context(), bus.Statuses)
	require.NoError(b, err)
	for _, w := range hooks {
		require.Eventually(b, func() bool {
			unread, err := b.bus.Unread(b.Context(), bus.HookFeed("acme", w.Name))
			return err == nil && unread > end
		}, bustest.Patience, 5*time.Millisecond)
	}
	bustest.AwaitEmpty(b, b.bus, bus.Hooks)
}

func (b bench) deadLetter() (letter events.DeadLetter) {
	b.Helper()
	require.Eventually(b, func() bool {
		letters, _ := b.bus.DeadLetters(b.Context())
		if len(letters) > 0 {
			letter = letters[0]
		}
		return len(letters) > 0
	}, bustest.Patience, 5*time.Millisecond)
	return letter
}

func TestAWebhookHearsOnceOfEachNewEventThatItWants(t *testing.T) {
	b := newBench(t)
	b.publish(ended("earlier"))
	all, calls := b.receiver("all", nil)
	ends, endCalls := b.receiver("ends", nil)
	ends.Events = []events.WebhookType{events.JobEnded}
	for _, w := range []config.Webhook{all, all, ends} {
		b.run(w)
	}

	b.publish(events.Status{Tenant: "globex", ID: "theirs", State: events.Succeeded})
	b.publish(events.Status{Tenant: "acme", ID: "busy", State: events.Finishing})
	b.publish(waiting("signalled", events.ForSignal, 1))
	ids := map[string]bool{}
	for _, status := range []events.Status{waiting("job", events.ForApproval, 2), waiting("job", events.ForResolution, 5), ended("job")} {
		b.publish(status)
		event := b.next(calls)
		assert.Equal(t, status.Wait, event.Data.Wait)
		assert.Equal(t, status.State.Final(), event.Type == events.JobEnded)
		ids[event.ID] = true
		status.Revision++
		b.publish(status)
	}
	assert.Len(t, ids, 3)
	assert.True(t, ids[b.next(endCalls).ID])
	b.settle(all, ends)
	assert.Empty(t, calls)
	assert.Empty(t, endCalls)
}

func TestAnEventOutlastsItsIntakeAndIsSignedAnewAsSecretsChange(t *testing.T) {
	b := newBench(t)
	var mended atomic.Bool
	w, calls := b.receiver("ci", func(w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	w.Credential = "old"
	stop := b.run(w)
	b.publish(ended("queued"))
	first := bustest.Receive(t, calls)
	_, err := first.verify(secret("n"))
	require.Error(t, err)
	stop()
	for len(calls) > 0 {
		<-calls
	}

	b.publish(ended("meanwhile"))
	end, err := b.bus.End(t.Context(), bus.Statuses)
	require.NoError(t, err)
	unread, err := b.bus.Unread(t.Context(), bus.HookFeed("acme", "ci"))
	require.NoError(t, err)
	assert.LessOrEqual(t, unread, end, "the status could be archived unread")

	mended.Store(true)
	w.Credential, w.PreviousCredential = "new", "old"
	b.run(w)
	bodies := map[string]string{}
	for len(bodies) < 2 {
		c := bustest.Receive(t, calls)
		event, err := c.verify(secret("o"))
		require.NoError(t, err)
		if _, err := c.verify(secret("n")); err == nil { // a call that the first intake had begun may come late
			bodies[event.Data.ID] = c.body
		}
	}
	assert.Equal(t, first.body, bodies["queued"])
	assert.Contains(t, bodies, "meanwhile")
}

func TestASlowReceiverHoldsUpNoOther(t *testing.T) {
	b := newBench(t)
	slow, slowCalls := b.receiver("slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	slow.Timeout = contract.Duration(time.Hour)
	prompt, calls := b.receiver("prompt", nil)
	b.run(slow)
	b.run(prompt)
	for range 3 * slots {
		id := events.NewID()
		b.publish(ended(id))
		assert.Equal(t, id, b.next(calls).Data.ID)
	}
	for range slots {
		bustest.Receive(t, slowCalls)
	}
	assert.Empty(t, slowCalls)
}

func TestWhatIsNotDeliveredInTimeIsADeadLetter(t *testing.T) {
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		change func(bench, *config.Webhook)
		why    string
	}{
		"a redirect": {why: "no redirect is followed", answer: func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hook" {
				http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			}
		}},
		"gone": {
			why:    "in try 1: the answer was 410",
			answer: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) },
			change: func(_ bench, w *config.Webhook) { w.GiveUpAfter = 0 },
		},
		"no answer": {
			why:    "Timeout exceeded",
			answer: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
			change: func(_ bench, w *config.Webhook) { w.Timeout = contract.Duration(50 * time.Millisecond) },
		},
		"an unknown authority": {why: "certificate", change: func(_ bench, w *config.Webhook) { w.CAFile = "" }},
		"a weak secret":        {why: "at least 24 bytes", change: func(b bench, _ *config.Webhook) { b.write("new", "whsec_c2hvcnQ=") }},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			w, _ := b.receiver("ci", c.answer)
			w.GiveUpAfter = contract.Duration(100 * time.Millisecond)
			if c.change != nil {
				c.change(b, &w)
			}
			stop := b.run(w)
			b.publish(ended("job"))
			letter := b.deadLetter()
			assert.Contains(t, letter.Error, c.why)
			assert.NotContains(t, letter.Error, "private")
			bustest.AwaitEmpty(t, b.bus, bus.Hooks)
			stop()

			b.write("new", secret("n"))
			w, calls := b.receiver("ci", nil)
			b.run(w)
			require.NoError(t, b.bus.Replay(t.Context(), letter.ID))
			assert.Equal(t, "job", b.next(calls).Data.ID)
		})
	}
}

func TestTheWaitDoublesUpToAnHourUnlessTheReceiverAsksForMore(t *testing.T) {
	for tries, most := range map[uint64]time.Duration{1: time.Second, 2: 2 * time.Second, 12: 2048 * time.Second, 13: time.Hour, 1000: time.Hour} {
		wait := outcome{}.wait(tries)
		assert.LessOrEqual(t, wait, most)
		assert.GreaterOrEqual(t, wait, most*3/4)
	}

	b := newBench(t)
	w, _ := b.receiver("ci", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7200")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	c, err := (&Hook{Webhook: w, Config: b.config}).caller()
	require.NoError(t, err)
	assert.Greater(t, c.call(t.Context(), "id", nil).wait(1), time.Hour)
}
