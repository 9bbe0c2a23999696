// Package bus is how services talk: the streams, the durable consumers that read them, and the
// questions that go by core NATS.
package bus

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/pkg/events"
)

// Bus is one service's connection.
type Bus struct {
	Conn    *nats.Conn
	Log     zerolog.Logger
	js      jetstream.JetStream
	streams map[Stream]jetstream.Stream
}

// Connect joins a NATS server, and makes the streams that it lacks. A lost connection is tried again
// for ever.
func Connect(ctx context.Context, log zerolog.Logger, url string, options ...nats.Option) (*Bus, error) {
	conn, err := nats.Connect(url, append(options,
		nats.MaxReconnects(-1), nats.ReconnectWait(200*time.Millisecond), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn().Err(err).Msg("lost NATS") }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info().Msg("NATS is back") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn().Err(err).Msg("NATS") }),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	b := &Bus{Conn: conn, Log: log}
	if b.js, err = jetstream.New(conn); err == nil {
		b.streams, err = openStreams(ctx, b.js)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return b, nil
}

// Close hangs up.
func (b *Bus) Close() { b.Conn.Close() }

// Servers returns the addresses of the NATS servers, as far as they are known without a look-up.
func (b *Bus) Servers() []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, server := range append(b.Conn.DiscoveredServers(), b.Conn.ConnectedAddr()) {
		if address, err := netip.ParseAddrPort(server[strings.LastIndex(server, "/")+1:]); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// callTimeout bounds one exchange with the server, so that a lost answer cannot hold a handler up.
const callTimeout = 3 * time.Second

// ErrConflict is a conditional publish that another writer got ahead of.
var ErrConflict = errors.New("the subject has a newer message")

// Store publishes a message, and returns its sequence once it is on disk.
func (b *Bus) Store(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ack, err := b.js.PublishMsg(ctx, msg, options...)
	if isConflict(err) {
		return 0, ErrConflict
	}
	if err != nil {
		return 0, fmt.Errorf("publish to %s: %w", msg.Subject, err)
	}
	return ack.Sequence, nil
}

// After makes Store conditional: the subject's last message must have this sequence, or at 0 not exist.
func After(sequence uint64) jetstream.PublishOpt {
	return jetstream.WithExpectLastSequencePerSubject(sequence)
}

func isConflict(err error) bool {
	// A cluster gives its own code while a write to the subject is still being replicated.
	const replicating = 10164
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == replicating)
}

// Publish stores body in an envelope.
func Publish[T any](ctx context.Context, b *Bus, subject string, body T, options ...jetstream.PublishOpt) (uint64, error) {
	data, err := events.Encode(body)
	if err != nil {
		return 0, err
	}
	return b.Store(ctx, &nats.Msg{Subject: subject, Data: data}, options...)
}

// Last returns the newest message on a subject, or nil.
func (b *Bus) Last(ctx context.Context, stream Stream, subject string) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return found(b.streams[stream].GetLastMsgForSubject(ctx, subject))
}

// Next returns the first message on a subject after a sequence, or nil. The subject may have wildcards.
func (b *Bus) Next(ctx context.Context, stream Stream, subject string, after uint64) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return found(b.streams[stream].GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject)))
}

func found(msg *jetstream.RawStreamMsg, err error) (*jetstream.RawStreamMsg, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// Each visits, oldest first, the messages on a subject after a sequence, until visit returns false.
func (b *Bus) Each(ctx context.Context, stream Stream, subject string, after uint64, visit func(*jetstream.RawStreamMsg) bool) error {
	for {
		msg, err := b.Next(ctx, stream, subject, after)
		if msg == nil || !visit(msg) {
			return err
		}
		after = msg.Sequence
	}
}

// End returns the sequence of a stream's last message.
func (b *Bus) End(ctx context.Context, stream Stream) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s, err := b.js.Stream(ctx, string(stream))
	if err != nil {
		return 0, err
	}
	return s.CachedInfo().State.LastSeq, nil
}

// Pause waits, and reports false if ctx ended first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
