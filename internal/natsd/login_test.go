package natsd

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

func TestAProcessThatStallsAsItLogsInIsLetIn(t *testing.T) {
	t.Parallel()
	const token = "the-token"
	s, err := Start(Options{Dir: t.TempDir(), Token: token, Log: zerolog.Nop()})
	require.NoError(t, err)
	defer s.Stop()
	conn, err := nats.Connect("", append(s.InProcess(), nats.Token(""), nats.TokenHandler(func() string {
		time.Sleep(max(server.AUTH_TIMEOUT, nats.DefaultTimeout) + time.Second)
		return token
	}))...)
	require.NoError(t, err)
	conn.Close()
}
