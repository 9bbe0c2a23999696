// Package bus is how services talk: the streams, the durable consumers that read them, and the
// questions that go by core NATS.
package bus

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/pkg/events"
)

// Bus is one service's connection.
type Bus struct {
	Conn *nats.Conn
	Log  zerolog.Logger
	// Slack is added to each wait for an answer, and to AckWait. A service has none: it tries again. A test that
	// counts what is sent or delivered sets it, before the first call.
	Slack time.Duration
	js    jetstream.JetStream
	// streams holds a jetstream.Stream for each Stream that has been read.
	streams   sync.Map
	clustered bool
	// leftWaiting is when Hand last had no answer.
	leftWaiting atomic.Pointer[time.Time]
}

// Dial joins a NATS server, or any of several that url lists with commas. A lost connection is tried again
// for ever.
func Dial(log zerolog.Logger, url string, options ...nats.Option) (*Bus, error) {
	conn, err := nats.Connect(url, append(options,
		nats.MaxReconnects(-1), nats.ReconnectWait(200*time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		nats.IgnoreAuthErrorAbort(), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn().Err(err).Msg("lost NATS") }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info().Msg("NATS is back") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn().Err(err).Msg("NATS") }),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	b := &Bus{Conn: conn, Log: log, clustered: conn.ConnectedClusterName() != ""}
	if conn.Opts.InboxPrefix == InboxOf("executor") { // whose account has no JetStream of its own
		b.js, err = jetstream.NewWithAPIPrefix(conn, ImportedAPI)
	} else {
		b.js, err = jetstream.New(conn)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	if b.clustered && len(conn.Servers()) > 1 {
		go b.followQuorum()
	}
	return b, nil
}

// Close hangs up.
func (b *Bus) Close() { b.Conn.Close() }

// Servers returns the addresses of the NATS servers, as far as they are known without a look-up.
func (b *Bus) Servers() []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, server := range append(b.Conn.Servers(), b.Conn.ConnectedAddr()) {
		if address, err := netip.ParseAddrPort(server[strings.LastIndex(server, "/")+1:]); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// callTimeout bounds one exchange with the server, so that a lost answer cannot hold a handler up.
const callTimeout = 3 * time.Second

// Within returns the context of an exchange that is given up after d.
func (b *Bus) Within(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d+b.Slack)
}

// ErrConflict is a conditional publish that another writer got ahead of.
var ErrConflict = errors.New("the subject has a newer message")

// Store publishes a message, and returns its sequence once it is on disk. After any error but ErrConflict,
// the message may have been stored all the same.
func (b *Bus) Store(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (uint64, error) {
	ack, err := acrossElection(ctx, b, notStored, func(ctx context.Context) (*jetstream.PubAck, error) {
		return b.js.PublishMsg(ctx, msg, options...)
	})
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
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

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// Publish stores body in an envelope.
func Publish[T any](ctx context.Context, b *Bus, subject string, body T, options ...jetstream.PublishOpt) (uint64, error) {
	data, err := events.Encode(body)
	if err != nil {
		return 0, err
	}
	return b.Store(ctx, &nats.Msg{Subject: subject, Data: data}, options...)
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
