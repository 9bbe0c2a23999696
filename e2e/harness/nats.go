package harness

import (
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
)

// NATS connects to the world's own NATS server, which must have a port, as a producer does.
func (w *World) NATS() *nats.Conn {
	w.t.Helper()
	conn, err := nats.Connect(w.Noted("nats.url"), w.natsLogin()...)
	require.NoError(w.t, err)
	w.t.Cleanup(conn.Close)
	return conn
}

// Bus is like NATS, and connects as a service does.
func (w *World) Bus() *bus.Bus {
	w.t.Helper()
	b, err := bus.Dial(zerolog.Nop(), w.Noted("nats.url"), w.natsLogin()...)
	require.NoError(w.t, err)
	w.t.Cleanup(b.Close)
	b.Slack = Leeway // a service tries again where a test would fail
	return b
}

// natsLogin allows for a busy machine, where the library's two seconds are too few.
func (w *World) natsLogin() []nats.Option {
	return []nats.Option{nats.Token(w.Noted("nats.token")), nats.Timeout(w.Patience)}
}
