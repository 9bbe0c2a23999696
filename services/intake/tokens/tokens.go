// Package tokens makes, checks and revokes API tokens and sessions. It stores only their hashes, and caches nothing,
// so every intake sees a revocation as soon as it is stored.
package tokens

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/pkg/events"
)

// Prefix starts every secret, so that people and scanners know one when they see it.
const Prefix = "tpl_"

var (
	// A secret names its tenant and its id, which find the record, and ends in 130 random bits. Those cannot be
	// guessed, so a fast hash is enough.
	secretForm = lazy.Regexp(`^` + Prefix + `(.+)_([a-z2-7]{20})_[a-z2-7]{26,}$`)
	holderForm = lazy.Regexp(`^[a-z0-9][a-z0-9_.@+-]{0,99}$`)
)

// Store is the tokens of every tenant.
type Store struct{ Bus *bus.Bus }

// Record is what is stored of a token. A revoked one is kept, since job logs name it.
type Record struct {
	events.Token
	Hash []byte `json:"hash"`
	// Makers are the callers who made it, or made a token that did. Each may have kept the secret.
	Makers []string `json:"makers,omitempty"`
}

func subject(tenant, id string) string { return "triplane.setting.token." + tenant + "." + id }

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// Create makes a token.
func (s Store) Create(ctx context.Context, tenant string, r events.TokenRequest, by string, makers []string) (events.NewToken, error) {
	if err := check(r); err != nil {
		return events.NewToken{}, err
	}
	token := events.Token{ID: events.NewID(), Tenant: tenant, Holder: r.Holder, CreatedAt: time.Now().UTC(), CreatedBy: by}
	token.Roles = slices.DeleteFunc(slices.Clone(events.Roles), func(role events.Role) bool { return !slices.Contains(r.Roles, role) })
	if r.ExpiresIn != nil {
		token.ExpiresAt = token.CreatedAt.Add(time.Duration(*r.ExpiresIn))
	}
	secret := Prefix + tenant + "_" + token.ID + "_" + strings.ToLower(rand.Text())
	_, err := bus.Publish(ctx, s.Bus, subject(tenant, token.ID), Record{Token: token, Hash: hash(secret), Makers: makers}, bus.After(0))
	return events.NewToken{Token: token, Secret: secret}, err
}

func check(r events.TokenRequest) error {
	if !holderForm().MatchString(r.Holder) {
		return events.Refuse(events.Invalid, "%.100q cannot name a token's holder: use up to 100 lower-case letters, digits and _.@+-, such as ci", r.Holder)
	}
	if r.ExpiresIn != nil && *r.ExpiresIn <= 0 {
		return events.Refuse(events.Invalid, "expires_in must be more than zero: leave it out for a token that lasts until it is revoked")
	}
	if len(r.Roles) == 0 {
		return events.Refuse(events.Invalid, "a token needs a role: the roles are %v", events.Roles)
	}
	for _, role := range r.Roles {
		if !slices.Contains(events.Roles, role) {
			return events.Refuse(events.Invalid, "no role is named %.100q: the roles are %v", role, events.Roles)
		}
	}
	return nil
}

// load returns a record and its sequence, which is 0 if there is none.
func (s Store) load(ctx context.Context, tenant, id string) (Record, uint64, error) {
	if !events.ValidTenant(tenant) || !events.ValidID(id) {
		return Record{}, 0, nil
	}
	msg, err := s.Bus.Last(ctx, bus.Settings, subject(tenant, id))
	if msg == nil {
		return Record{}, 0, err
	}
	record, err := events.Decode[Record](msg.Data)
	return record, msg.Sequence, err
}

// List returns a tenant's tokens, oldest first.
func (s Store) List(ctx context.Context, tenant string) ([]events.Token, error) {
	var unreadable error
	found := map[string]events.Token{} // one that is revoked meanwhile comes twice
	err := s.Bus.Each(ctx, bus.Settings, subject(tenant, "*"), 0, func(msg *jetstream.RawStreamMsg) bool {
		var record Record
		record, unreadable = events.Decode[Record](msg.Data)
		found[record.ID] = record.Token
		return unreadable == nil
	})
	list := slices.AppendSeq([]events.Token{}, maps.Values(found))
	slices.SortFunc(list, func(a, b events.Token) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return list, errors.Join(err, unreadable)
}

// Revoke ends a token, if it has not been already.
func (s Store) Revoke(ctx context.Context, tenant, id, by string) (events.Token, error) {
	for {
		record, sequence, err := s.load(ctx, tenant, id)
		switch {
		case err != nil || !record.RevokedAt.IsZero():
			return record.Token, err
		case sequence == 0:
			return events.Token{}, events.Refuse(events.NotFound, "the tenant %s has no token with that id: see `triplane token list`", tenant)
		}
		record.RevokedAt, record.RevokedBy = time.Now().UTC(), by
		if _, err := bus.Publish(ctx, s.Bus, subject(tenant, id), record, bus.After(sequence)); !errors.Is(err, bus.ErrConflict) {
			return record.Token, err
		}
	}
}

var errRevoked = events.Refuse(events.Unauthorized, "the token was revoked")

// Hold returns the record of a secret that is good. If that stops being so before ctx ends, it calls end.
func (s Store) Hold(ctx context.Context, secret string, end context.CancelCauseFunc) (Record, error) {
	return s.hold(ctx, end, func() (Record, error) { return s.verify(ctx, secret) })
}

// HoldByID is Hold for the token that a session was made with.
func (s Store) HoldByID(ctx context.Context, tenant, id string, end context.CancelCauseFunc) (Record, error) {
	return s.hold(ctx, end, func() (Record, error) {
		record, sequence, err := s.load(ctx, tenant, id)
		if err == nil && sequence == 0 {
			err = errRevoked
		}
		return record, cmp.Or(err, record.ended())
	})
}

func (s Store) hold(ctx context.Context, end context.CancelCauseFunc, verify func() (Record, error)) (Record, error) {
	record, err := verify()
	if err != nil {
		return Record{}, err
	}
	return record, watch(ctx, s.Bus, subject(record.Tenant, record.ID), errRevoked, end, func() error {
		_, err := verify()
		return err
	})
}

// watch calls end once a record is written again, which is done only to end it.
func watch(ctx context.Context, b *bus.Bus, subject string, ended error, end context.CancelCauseFunc, verify func() error) error {
	subscription, err := b.Conn.Subscribe(subject, func(*nats.Msg) { end(ended) })
	if err != nil {
		return err
	}
	go func() {
		defer func() { _ = subscription.Unsubscribe() }()
		// That write is missed if it comes just before the subscription, or while NATS is away.
		const recheck = 5 * time.Second
		for bus.Pause(ctx, recheck) {
			if refusal, ended := errors.AsType[*events.Error](verify()); ended {
				end(refusal)
			}
		}
	}()
	return nil
}

// verify says more than "wrong" only to somebody who has the secret.
func (s Store) verify(ctx context.Context, secret string) (record Record, err error) {
	if parts := secretForm().FindStringSubmatch(secret); parts != nil {
		record, _, err = s.load(ctx, parts[1], parts[2])
	}
	switch {
	case err != nil:
		return Record{}, err
	case subtle.ConstantTimeCompare(record.Hash, hash(secret)) != 1:
		return Record{}, events.Refuse(events.Unauthorized, "the token is wrong: set TRIPLANE_TOKEN to the whole of one that this deployment made")
	}
	return record, record.ended()
}

// ended says why a token is no longer good, if it is not.
func (r Record) ended() error {
	switch {
	case !r.RevokedAt.IsZero():
		return errRevoked
	case r.Expired(time.Now()):
		return events.Refuse(events.Unauthorized, "the token expired at %s", r.ExpiresAt.UTC().Format(time.RFC3339))
	}
	return nil
}
