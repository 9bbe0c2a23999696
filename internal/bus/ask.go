package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// replyHeader names where the verdict on a stored message goes. NATS's own reply subject is taken by
// the stream's acknowledgement.
const replyHeader = "Triplane-Reply"

// Ask returns the scheduler's verdict on a request or a report, which it stores if no scheduler takes it at once.
// Verdicts are not stored, so it asks again, ever less often, until it has one or ctx ends.
func Ask[T any](ctx context.Context, b *Bus, subject string, body T) (work.Verdict, error) {
	data, err := events.Encode(body)
	if err != nil {
		return work.Verdict{}, err
	}
	if answer, _ := b.Hand(ctx, subject, data, time.Second); len(answer) > 0 {
		return events.Decode[work.Verdict](answer)
	}
	replies := make(chan *nats.Msg, 1)
	inbox := b.Conn.NewInbox()
	subscription, err := b.Conn.ChanSubscribe(inbox, replies)
	if err != nil {
		return work.Verdict{}, err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	if err := subscription.AutoUnsubscribe(1); err != nil {
		return work.Verdict{}, err
	}

	msg := &nats.Msg{Subject: subject, Data: data, Header: nats.Header{replyHeader: {inbox}}}
	for patience := time.Second; ; patience = min(2*patience, 8*time.Second) {
		if _, err := b.Store(ctx, msg); errors.Is(err, nats.ErrMaxPayload) {
			return work.Verdict{}, err
		} else if err != nil && ctx.Err() == nil {
			b.Log.Warn().Err(err).Msg("will ask again")
			patience = 250 * time.Millisecond
		}
		select {
		case reply := <-replies:
			return events.Decode[work.Verdict](reply.Data)
		case <-ctx.Done():
			return work.Verdict{}, fmt.Errorf("no verdict from the scheduler: %w", context.Cause(ctx))
		case <-time.After(patience):
		}
	}
}

// Answer replies to a message, if its sender waits for that.
func Answer[T any](b *Bus, m Message, answer T) error {
	inbox := m.Header.Get(replyHeader)
	if m.Handed() {
		inbox = m.handed.Reply
	}
	if !isInbox(inbox) {
		return nil
	}
	err := Notify(b, inbox, answer)
	if err == nil && m.Handed() {
		m.handed.Reply = ""
	}
	return err
}

// isInbox keeps an asker from having the answer written, with the answerer's rights, into a stream.
func isInbox(subject string) bool {
	return strings.HasPrefix(subject, nats.InboxPrefix) || strings.HasPrefix(subject, ImportedReplies+".")
}
