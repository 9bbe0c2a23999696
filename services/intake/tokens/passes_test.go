package tokens

import (
	"context"
	"strings"
	"sync"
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

func TestPasses(t *testing.T) {
	const operatorToken = "the operator's own token"
	server := bustest.Start(t)
	here, there := Passes{server.Connect(), []string{operatorToken}}, Passes{server.Connect(), []string{"another", operatorToken}}
	operator := Principal{Tenant: events.DefaultTenant, Operator: true, OperatorToken: operatorToken}
	issue := func(t *testing.T, kind Pass, who Principal, lifetime time.Duration) string {
		pass, err := here.Issue(t.Context(), kind, who, lifetime)
		require.NoError(t, err)
		return pass.Secret
	}
	hold := func(t *testing.T, p Passes, secret string) error {
		_, err := p.Hold(t.Context(), secret, func(error) {})
		return err
	}

	t.Run("those that have ended are removed", func(t *testing.T) {
		_, err := here.End(t.Context(), Link, issue(t, Link, operator, time.Hour))
		require.NoError(t, err)
		issue(t, Session, operator, -time.Second)
		kept := issue(t, Session, operator, time.Hour)
		issue(t, Session, operator, time.Hour)
		stored, err := here.Bus.Count(t.Context(), bus.Settings)
		require.NoError(t, err)
		assert.EqualValues(t, 2, stored)
		assert.NoError(t, hold(t, there, kept))
	})

	t.Run("neither the secret nor the operator's token is stored", func(t *testing.T) {
		secret := issue(t, Session, operator, time.Hour)
		msg, err := here.Bus.Last(t.Context(), bus.Settings, passSubject(Session.id(secret)))
		require.NoError(t, err)
		assert.NotContains(t, string(msg.Data), secret[strings.LastIndex(secret, "_"):])
		assert.NotContains(t, string(msg.Data), operatorToken)
	})

	t.Run("a link is good once, also at one moment", func(t *testing.T) {
		link := issue(t, Link, operator, time.Hour)
		var used atomic.Int32
		var racing sync.WaitGroup
		for _, p := range []Passes{here, there, here, there} {
			racing.Go(func() {
				if who, err := p.End(t.Context(), Link, link); err == nil && who.OperatorToken == operatorToken {
					used.Add(1)
				}
			})
		}
		racing.Wait()
		assert.EqualValues(t, 1, used.Load())
	})

	t.Run("what is no good session is refused", func(t *testing.T) {
		good, link := issue(t, Session, operator, time.Hour), issue(t, Link, operator, time.Hour)
		for name, secret := range map[string]string{
			"wrong":                  good + "a",
			"a link":                 link,
			"a link renamed":         string(Session) + strings.TrimPrefix(link, string(Link)),
			"a wildcard":             string(Session) + "*_a",
			"expired":                issue(t, Session, operator, -time.Second),
			"beyond its token's end": issue(t, Session, Principal{Token: events.NewID(), Until: time.Now()}, time.Hour),
		} {
			require.ErrorContains(t, hold(t, there, secret), "the session has ended", name)
		}
		require.NoError(t, hold(t, there, good))
		assert.ErrorContains(t, hold(t, Passes{here.Bus, []string{"a new token"}}, good), "the session has ended", "once the operator's token changes")
	})

	t.Run("ending one ends what is open with it, at any intake", func(t *testing.T) {
		secret := issue(t, Session, operator, time.Hour)
		ctx, end := context.WithCancelCause(t.Context())
		defer end(nil)
		_, err := there.Hold(ctx, secret, end)
		require.NoError(t, err)
		require.NoError(t, there.Bus.Conn.Flush())
		_, err = here.End(t.Context(), Session, secret)
		require.NoError(t, err)
		<-ctx.Done()
		assert.ErrorContains(t, context.Cause(ctx), "the session has ended")
	})
}

func TestTheSweepLeavesANewerReleasesPass(t *testing.T) {
	p := Passes{Bus: bustest.Start(t).Connect()}
	const version99 = "\x81\xa1v\x63" // {"v": 99}
	sequence, err := p.Bus.Store(t.Context(), &nats.Msg{Subject: passSubject("later"), Data: []byte(version99)})
	require.NoError(t, err)
	require.NoError(t, p.sweep(t.Context()))
	left, err := p.Bus.At(t.Context(), bus.Settings, sequence)
	require.NoError(t, err)
	assert.NotNil(t, left)
}
