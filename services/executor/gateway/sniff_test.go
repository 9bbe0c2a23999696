package gateway

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSniff(t *testing.T) {
	for want, texts := range map[protocol][]string{
		undecided: {"", "\x16", "G", "\r\n", "get /a", "POST / HTTP/1.1", "PRI * HT"},
		handshake: {"\x16\x03\x01"},
		http1:     {"GET / HTTP/1.1\r\n", "\r\nget\t/ http/1.0\n", "PROPFIND / HTTP/1.1\r\n", "GET /" + strings.Repeat("a", longestHeader)},
		http2:     {"PRI * HTTP/2.0\r\n"},
		opaque:    {"SSH-2.0-x\r\n", "\x00\x00\x00\x08", "get key\r\n", "*1\r\n$4\r\nPING\r\n", "PING", "\x16\x00"},
	} {
		for _, text := range texts {
			assert.Equal(t, want, sniff([]byte(text)), "%.30q", text)
		}
	}
}

// sent returns a connection from which the bytes can be read.
func sent(data []byte) *stream {
	conn, peer := net.Pipe()
	_ = peer.Close()
	return &stream{Conn: conn, unread: data}
}

func FuzzFirstBytes(f *testing.F) {
	client, server := net.Pipe()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: "api.test"}).Handshake() }()
	hello := &stream{Conn: server}
	name, _ := hello.serverName()
	require.Equal(f, "api.test", name)
	require.NoError(f, server.Close())
	f.Add(hello.unread)
	f.Add([]byte("GET / HTTP/1.1\r\n"))

	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= longestHeader {
			require.NotEqual(t, undecided, sniff(data))
		}
		speaks, s := sniff(data), sent(data)
		if _, ok := s.serverName(); ok && data[1] == 3 && data[0] == 0x16 {
			require.Equal(t, handshake, speaks)
		}
		again, err := io.ReadAll(s)
		require.NoError(t, err)
		require.Equal(t, string(data), string(again), "looking must consume nothing")
	})
}
