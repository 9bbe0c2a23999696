package natsd

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/natsd/disktest"
	"github.com/triplane-run/triplane/internal/porttest"
)

// ledger is a stream, and what the server has acknowledged of it.
type ledger struct {
	t            *testing.T
	js           jetstream.JetStream
	acknowledged map[uint64]string
}

func (l *ledger) connect(url string, options ...nats.Option) {
	conn, err := nats.Connect(url, append(options, nats.Timeout(time.Minute), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))...)
	require.NoError(l.t, err)
	l.t.Cleanup(conn.Close)
	l.js, err = jetstream.New(conn, patient)
	require.NoError(l.t, err)
}

func newLedger(t *testing.T, url string, options ...nats.Option) *ledger {
	l := &ledger{t: t, acknowledged: map[uint64]string{}}
	l.connect(url, options...)
	_, err := l.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ledger"})
	require.NoError(t, err)
	for range 20 {
		require.Eventually(t, l.write, time.Minute, time.Millisecond)
	}
	return l
}

func (l *ledger) write() bool {
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Second)
	defer cancel()
	text := fmt.Sprintf("%01000d", len(l.acknowledged))
	ack, err := l.js.Publish(ctx, "ledger", []byte(text))
	if err == nil {
		assert.NotContains(l.t, l.acknowledged, ack.Sequence)
		l.acknowledged[ack.Sequence] = text
	}
	return err == nil
}

func (l *ledger) verify() {
	stream, err := l.js.Stream(l.t.Context(), "ledger")
	require.NoError(l.t, err)
	for sequence, text := range l.acknowledged {
		msg, err := stream.GetMsg(l.t.Context(), sequence)
		require.NoError(l.t, err, "message %d", sequence)
		assert.Equal(l.t, text, string(msg.Data))
	}
}

func TestServerRecoversFromAFullDiskByItself(t *testing.T) {
	t.Parallel()
	disktest.Run(t, 8<<20, func(disk disktest.Disk) {
		s, err := Start(Options{Dir: string(disk) + "/nats", Listen: porttest.Reserve(t).String(), Log: zerolog.Nop()})
		require.NoError(t, err)
		defer s.Stop()
		l := newLedger(t, s.URL())
		for _, options := range [][]nats.Option{nil, s.InProcess()} {
			l.connect(s.URL(), options...)
			free := disk.Fill(t)
			require.Eventually(t, func() bool { return !l.write() && !s.current.Load().Running() }, time.Minute, time.Millisecond)
			free()
			require.Eventually(t, l.write, time.Minute, time.Millisecond)
			l.verify()
		}
	})
}

func TestServerDoesNotStartOnAFullDisk(t *testing.T) {
	t.Parallel()
	disktest.Run(t, 8<<20, func(disk disktest.Disk) {
		options := Options{Dir: string(disk) + "/nats", Log: zerolog.Nop()}
		s, err := Start(options)
		require.NoError(t, err)
		l := newLedger(t, "", s.InProcess()...)
		free := disk.Fill(t)
		s.Stop()

		_, err = Start(options)
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.ErrorContains(t, err, "make room")

		free()
		s, err = Start(options)
		require.NoError(t, err)
		defer s.Stop()
		l.connect("", s.InProcess()...)
		l.verify()
	})
}
