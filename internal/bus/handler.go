package bus

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/pkg/events"
)

// Message is a delivery.
type Message struct {
	Subject string
	Data    []byte
	Header  nats.Header
	Stored  time.Time
	// Deliveries counts this one too.
	Deliveries uint64

	// handed is set if the message came from Hand. Its Reply is cleared once that has been answered.
	handed *nats.Msg
}

// Handed reports whether the message came from Hand, and so is not stored.
func (m Message) Handed() bool { return m.handed != nil }

// Handler must be idempotent: a message can come twice. After nil the message is gone. After an error it
// comes again, unless the error is Hopeless.
type Handler func(context.Context, Message) error

// Decoded makes a Handler of a function that takes the body of the envelope.
func Decoded[T any](handle func(context.Context, T) error) Handler {
	return func(ctx context.Context, m Message) error {
		body, err := events.Decode[T](m.Data)
		if err != nil {
			return Hopeless(err)
		}
		return handle(ctx, body)
	}
}

// Hopeless marks an error that trying again cannot mend. The message becomes a dead letter.
func Hopeless(err error) error { return hopeless{err} }

type hopeless struct{ error }

func (h hopeless) Unwrap() error { return h.error }

// Later marks an error after which the message comes again only once d has passed.
func Later(err error, d time.Duration) error { return later{err, d} }

type later struct {
	error
	delay time.Duration
}

func (l later) Unwrap() error { return l.error }

// ErrNoRoom is the cause of a Later that is no fault: the message makes way for others.
var ErrNoRoom = errors.New("its tenant has many others waiting")

// Safely takes a panic for one message's fault, which must not take down every job with it.
func Safely(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Hopeless(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	return do()
}
