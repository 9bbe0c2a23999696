package tokens

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// A Pass is a short-lived secret that stands for a caller. Its kind starts the secret.
type Pass string

// The kinds of pass.
const (
	// Session is presented in place of a token.
	Session Pass = "tps_"
	// Link is good for one session.
	Link Pass = "tpk_"
)

// Principal is who a pass stands for. It holds no roles: those are worked out at each request, from the token or
// the claims and the config of the day.
type Principal struct {
	// Tenant is the one that they act in unless they choose another.
	Tenant string `json:"tenant"`
	// One of these is set. Token is the id of an API token, and Claims are those that an issuer vouched for.
	Token    string `json:"token,omitempty"`
	Claims   []byte `json:"claims,omitempty"`
	Operator bool   `json:"operator,omitempty"`
	// OperatorToken is the one that the operator presented, if any. It is never stored.
	OperatorToken string `json:"-"`
	// Until is the end of what they presented, which no pass outlives.
	Until time.Time `json:"until,omitzero"`
}

// pass is what is stored of one. Its zero value is one that has ended.
type pass struct {
	Principal Principal `json:"principal"`
	Hash      []byte    `json:"hash"`
	// Seal ties it to the operator's token, so that changing that ends it.
	Seal      []byte    `json:"seal,omitempty"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Passes is the passes of every tenant.
type Passes struct {
	Bus            *bus.Bus
	OperatorTokens []string
}

// passSubject lies among those of tokens, where intake's NATS user has always had rights. No tenant starts with _.
func passSubject(id string) string { return subject("_pass", id) }

// id is empty for what is no secret of this kind.
func (kind Pass) id(secret string) string {
	rest, ok := strings.CutPrefix(secret, string(kind))
	if id, _, _ := strings.Cut(rest, "_"); ok && events.ValidID(id) {
		return id
	}
	return ""
}

func (kind Pass) ended() error {
	if kind == Link {
		return events.Refuse(events.Unauthorized, "the link was used already, or has expired: `triplane dashboard` prints a new one")
	}
	return events.Refuse(events.Unauthorized, "the session has ended: sign in again")
}

// seal is keyed by the secret, which is not stored, so that it is no help in guessing the token.
func seal(secret, operatorToken string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(operatorToken))
	return mac.Sum(nil)
}

// Issue makes a pass.
func (p Passes) Issue(ctx context.Context, kind Pass, who Principal, lifetime time.Duration) (events.Session, error) {
	id := events.NewID()
	secret := string(kind) + id + "_" + strings.ToLower(rand.Text())
	record := pass{Principal: who, Hash: hash(secret), ExpiresAt: time.Now().UTC().Add(lifetime)}
	if !who.Until.IsZero() && who.Until.Before(record.ExpiresAt) {
		record.ExpiresAt = who.Until.UTC()
	}
	if who.OperatorToken != "" {
		record.Seal = seal(secret, who.OperatorToken)
	}
	if err := p.sweep(ctx); err != nil {
		p.Bus.Log.Warn().Err(err).Msg("could not remove the sessions that have ended")
	}
	_, err := bus.Publish(ctx, p.Bus, passSubject(id), record, bus.After(0))
	return events.Session{Secret: secret, ExpiresAt: record.ExpiresAt}, err
}

// sweep removes the oldest few that have ended, up to the first that has not. That is more than a sign-in adds.
func (p Passes) sweep(ctx context.Context) error {
	const most = 8
	var ended []uint64
	err := p.Bus.Each(ctx, bus.Settings, passSubject("*"), 0, func(msg *jetstream.RawStreamMsg) bool {
		if record, err := events.Decode[pass](msg.Data); errors.Is(err, events.ErrNewer) || time.Now().Before(record.ExpiresAt) {
			return false
		}
		ended = append(ended, msg.Sequence)
		return len(ended) < most
	})
	for _, sequence := range ended {
		err = errors.Join(err, p.Bus.Erase(ctx, bus.Settings, sequence))
	}
	return err
}

// verify returns a good pass and its sequence.
func (p Passes) verify(ctx context.Context, kind Pass, secret string) (pass, uint64, error) {
	id := kind.id(secret)
	if id == "" {
		return pass{}, 0, kind.ended()
	}
	msg, err := p.Bus.Last(ctx, bus.Settings, passSubject(id))
	if err != nil {
		return pass{}, 0, err
	}
	var record pass
	if msg != nil {
		if record, err = events.Decode[pass](msg.Data); err != nil {
			return pass{}, 0, err
		}
	}
	if subtle.ConstantTimeCompare(record.Hash, hash(secret)) != 1 || !time.Now().Before(record.ExpiresAt) {
		return pass{}, 0, kind.ended()
	}
	if len(record.Seal) > 0 {
		at := slices.IndexFunc(p.OperatorTokens, func(token string) bool { return hmac.Equal(record.Seal, seal(secret, token)) })
		if at < 0 {
			return pass{}, 0, kind.ended()
		}
		record.Principal.OperatorToken = p.OperatorTokens[at]
	}
	return record, msg.Sequence, nil
}

// Hold returns who a session stands for, with its own end as Until. If it is ended before ctx is, Hold calls end.
func (p Passes) Hold(ctx context.Context, secret string, end context.CancelCauseFunc) (Principal, error) {
	record, _, err := p.verify(ctx, Session, secret)
	if err != nil {
		return Principal{}, err
	}
	record.Principal.Until = record.ExpiresAt
	return record.Principal, watch(ctx, p.Bus, passSubject(Session.id(secret)), Session.ended(), end, func() error {
		_, _, err := p.verify(ctx, Session, secret)
		return err
	})
}

// End ends a pass, and returns who it stood for. Of several who try at once, one succeeds.
func (p Passes) End(ctx context.Context, kind Pass, secret string) (Principal, error) {
	record, sequence, err := p.verify(ctx, kind, secret)
	if err == nil {
		_, err = bus.Publish(ctx, p.Bus, passSubject(kind.id(secret)), pass{}, bus.After(sequence))
	}
	switch {
	case errors.Is(err, bus.ErrConflict):
		return Principal{}, kind.ended()
	case err != nil:
		return Principal{}, err
	}
	return record.Principal, nil
}
