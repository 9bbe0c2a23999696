// Package natsapi answers the requests that a tenant's producers publish on NATS.
//
// A request stays in its stream until its answer is stored, so it outlasts any process. The order is: claim
// the request's id, carry it out, store the answer, acknowledge. Each step may be done twice.
package natsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	// slots is how many of one tenant's requests a process has in hand. No tenant can take another's.
	slots = 8
	// digestHeader says which request a claim or an answer belongs to.
	digestHeader = "Triplane-Request-Digest"
)

// Desk serves one tenant. Any number may serve the same one.
type Desk struct {
	Bus    *bus.Bus
	Tenant string
	// Spend counts a request against the tenant's rate, or says how long to wait.
	Spend func() error
	// Allow refuses a request of this size that is beyond the tenant's limits.
	Allow func(size int) error
	// Do carries a request out, and returns its job's id. It may be called again for the same request. An
	// *events.Error or contract.Problems is the answer, unless its code says to try again, as any other error does.
	Do func(context.Context, Request) (string, error)
}

// Run serves until ctx ends.
func (d *Desk) Run(ctx context.Context) error {
	return d.Bus.Consume(ctx, bus.Queue{Stream: bus.SubmissionsOf(d.Tenant), Name: "intake"}, slots, d.handle)
}

// ticket is what is known of even a request that cannot be read.
type ticket struct {
	id, digest string
	// noted is what its claim holds.
	noted  string
	stored time.Time
}

func (d *Desk) handle(ctx context.Context, m bus.Message) error {
	// A request counts once, since more tries are not its producer's doing. One that is refused takes a write too.
	if m.Deliveries == 1 {
		d.awaitTurn(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	id, ok := addressOf(m.Data)
	if !ok {
		return bus.Garbage(errors.New("the request cannot be answered: it must be a JSON or msgpack map, with a request_id in UTF-8 that can end a subject"))
	}
	t := ticket{id: id, digest: digestOf(m.Data), stored: m.Stored}
	if answered, err := d.recall(ctx, &t); answered || err != nil {
		return err
	}

	reply := events.Reply{RequestID: id}
	err := d.Allow(len(m.Data))
	if err == nil {
		reply.JobID, err = d.do(telemetry.WithTraceparent(ctx, traceparent(m.Header)), t, m.Data)
	}
	// Work that was cut short may look like a fault of the request's.
	if reply.Error = refusal(err); err != nil && (reply.Error == nil || ctx.Err() != nil) {
		return err
	}
	// If a copy of the request was answered meanwhile, this fails, and the next try repeats that answer.
	if err = d.send(ctx, events.ReplySubject(d.Tenant, id), t, reply, bus.After(0)); err == nil && reply.Error != nil {
		telemetry.Refused(d.Tenant, reply.Error.Code)
	}
	return err
}

// awaitTurn slows a tenant that is over its rate. Its requests are safe in the stream meanwhile.
func (d *Desk) awaitTurn(ctx context.Context) {
	for {
		limit, over := errors.AsType[*events.Error](d.Spend())
		if !over || !bus.Pause(ctx, time.Duration(max(limit.RetryAfter, 1))*time.Second) {
			return
		}
	}
}

func (d *Desk) do(ctx context.Context, t ticket, data []byte) (string, error) {
	request, err := parse(data)
	if err != nil {
		return "", err
	}
	request.Digest, request.Noted, request.Stored = t.digest, t.noted, t.stored
	request.Note = func(ctx context.Context, jobID string) error {
		_, err := d.Bus.Store(ctx, &nats.Msg{Subject: bus.ClaimSubject(d.Tenant, t.id), Header: t.header(), Data: []byte(jobID)})
		return err
	}
	id, err := d.Do(ctx, request)
	if problems, ok := errors.AsType[contract.Problems](err); ok && !request.AsText {
		for i := range problems {
			if problems[i].File == "" {
				problems[i].Line = 0
			}
		}
	}
	return id, err
}

// GiveUp makes a refusal the answer, although its code says to try again. Nothing may have taken effect.
func GiveUp(refusal *events.Error) error { return givenUp{refusal} }

type givenUp struct{ refusal *events.Error }

func (g givenUp) Error() string { return g.refusal.Message }

// refusal returns the answer that an error stands for, or nil if it is no verdict.
func refusal(err error) *events.Error {
	if last, ok := errors.AsType[givenUp](err); ok {
		return last.refusal
	}
	if refusal, ok := errors.AsType[*events.Error](err); ok {
		if refusal.Code == events.Unavailable || refusal.Code == events.RateLimited {
			return nil
		}
		return refusal
	}
	if problems, ok := errors.AsType[contract.Problems](err); ok {
		return &events.Error{Code: events.Invalid, Message: problems.Error(), Problems: problems}
	}
	return nil
}

// traceparent allows for NATS, whose headers keep their case, and for W3C, which writes this one in lower case.
func traceparent(h nats.Header) string {
	return cmp.Or(h.Get("Traceparent"), h.Get("traceparent"))
}

// recall answers a request whose id is in use. If it does not, the id is now this request's.
func (d *Desk) recall(ctx context.Context, t *ticket) (answered bool, err error) {
	first, err := d.Bus.Last(ctx, bus.RepliesOf(d.Tenant), events.ReplySubject(d.Tenant, t.id))
	switch {
	case err != nil:
		return false, err
	case first == nil:
		owner, err := d.claim(ctx, *t)
		if err != nil || owner.digest == t.digest {
			t.noted = owner.noted
			return false, err
		}
		return true, d.conflict(ctx, *t, false)
	case first.Header.Get(digestHeader) != t.digest:
		return true, d.conflict(ctx, *t, true)
	}
	// It is stored anew, so that a producer who waits for the next message hears it.
	_, err = d.Bus.Store(ctx, &nats.Msg{Subject: first.Subject, Data: first.Data, Header: t.header()})
	return true, err
}

// claim returns the ticket of the request that has the id. Without claims, two requests that came at once
// could both be carried out, and only one of them be answered.
func (d *Desk) claim(ctx context.Context, t ticket) (ticket, error) {
	subject := bus.ClaimSubject(d.Tenant, t.id)
	_, err := d.Bus.Store(ctx, &nats.Msg{Subject: subject, Header: t.header()}, bus.After(0))
	if !errors.Is(err, bus.ErrConflict) {
		return t, err
	}
	claim, err := d.Bus.Last(ctx, bus.RepliesOf(d.Tenant), subject)
	if claim == nil {
		return ticket{}, errors.Join(err, errors.New("the claim on the request's id is not stored yet"))
	}
	return ticket{id: t.id, digest: claim.Header.Get(digestHeader), noted: string(claim.Data)}, nil
}

// conflict refuses a request whose id another has taken, and leaves that one's answer alone.
func (d *Desk) conflict(ctx context.Context, t ticket, tellListeners bool) error {
	reply := events.Reply{RequestID: t.id, Error: events.Refuse(events.Conflict,
		"the request_id %q was first sent with other content, and this request was not carried out: give it a request_id of its own", t.id)}
	telemetry.Refused(d.Tenant, events.Conflict)
	if err := d.send(ctx, events.ConflictSubject(d.Tenant, t.id), t, reply); err != nil || !tellListeners {
		return err
	}
	// Subscribers get a message that the stream turns down, and no subject's last sequence is ever this.
	const never = 1 << 62
	if err := d.send(ctx, events.ReplySubject(d.Tenant, t.id), t, reply, bus.After(never)); !errors.Is(err, bus.ErrConflict) {
		return err
	}
	return nil
}

func (t ticket) header() nats.Header { return nats.Header{digestHeader: {t.digest}} }

func (d *Desk) send(ctx context.Context, subject string, t ticket, reply events.Reply, options ...jetstream.PublishOpt) error {
	if reply.Error != nil {
		reply.Error = reply.Error.Abridged()
	}
	data, err := json.Marshal(reply)
	if err != nil {
		return bus.Hopeless(err)
	}
	if _, err := d.Bus.Store(ctx, &nats.Msg{Subject: subject, Data: data, Header: t.header()}, options...); err != nil {
		return fmt.Errorf("store the answer: %w", err)
	}
	return nil
}
