package gateway_test

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
)

func greeter(conn net.Conn) {
	_, _ = io.WriteString(conn, "220 ready\r\n")
	echo(conn)
}

func TestServerThatSpeaksFirst(t *testing.T) {
	w := newWorld(t)
	port := w.tcp(greeter)
	inTLS := w.tcp(func(conn net.Conn) { greeter(tls.Server(conn, w.serverTLS())) })
	w.start("api.test:"+port, "api.test:"+inTLS)
	for _, conn := range []net.Conn{w.dial("api.test:" + port), tls.Client(w.dial("api.test:"+inTLS), trusting(w.session.CA(), "api.test"))} {
		w.expect(conn, "220 ready\r\n")
		w.write(conn, "GET")
		w.expect(conn, "GET")
	}
	decisions, _ := w.end()
	require.Len(t, decisions, 2)
	assert.Equal(t, "tcp", decisions[0].Protocol)
}

func TestASilentConnectionIsRecordedWhileItIsOpen(t *testing.T) {
	w := newWorld(t)
	port := w.tcp(echo)
	w.open("api.test:" + port)
	lines, log := net.Pipe()
	defer lines.Close()
	require.NoError(t, lines.SetDeadline(time.Now().Add(deadline)))
	require.NoError(t, w.session.Begin(gateway.Step{}, log))
	w.dial("api.test:" + port)
	var d events.Decision
	require.NoError(t, json.NewDecoder(lines).Decode(&d))
	assert.Equal(t, []string{"allow", "connect", "api.test", "127.0.0.1"}, []string{string(d.Verdict), d.Protocol, d.Host, d.Address})
}

func TestNothingIsDialledEarlyWithoutTheLog(t *testing.T) {
	w := newWorld(t)
	server := w.listen()
	w.open("api.test:" + portOf(server))
	from, broken := io.Pipe()
	require.NoError(t, from.Close())
	require.NoError(t, w.session.Begin(gateway.Step{}, broken))
	w.expectEnd(w.dial("api.test:" + portOf(server)))

	// Had the gateway dialled, its connection would be ahead of this one.
	own, err := net.Dial("tcp", server.Addr().String())
	require.NoError(t, err)
	defer own.Close()
	first, err := server.Accept()
	require.NoError(t, err)
	defer first.Close()
	assert.Equal(t, own.LocalAddr().String(), first.RemoteAddr().String())
}

// Postgres does this. The TLS that follows is the server's own.
func TestUpgradeToTLSLater(t *testing.T) {
	const request = "\x00\x00\x00\x08\x04\xd2\x16\x2f"
	w := newWorld(t)
	port := w.tcp(func(conn net.Conn) {
		_, _ = io.CopyN(io.Discard, conn, int64(len(request)))
		_, _ = io.WriteString(conn, "S")
		echo(tls.Server(conn, w.serverTLS()))
	})
	w.start("api.test:" + port)
	conn := w.dial("api.test:" + port)
	w.write(conn, request)
	w.expect(conn, "S")
	secured := tls.Client(conn, trusting(w.companyCA.PEM(), "api.test"))
	w.write(secured, "query")
	w.expect(secured, "query")
}

func TestOtherProtocolInsideTLS(t *testing.T) {
	w := newWorld(t)
	port := w.tcp(func(conn net.Conn) {
		secured := tls.Server(conn, w.serverTLS("postgresql"))
		if secured.Handshake() == nil && secured.ConnectionState().NegotiatedProtocol == "postgresql" {
			echo(secured)
		}
	})
	w.start("api.test:" + port)
	conn := tls.Client(w.dial("api.test:"+port), trusting(w.session.CA(), "api.test", "postgresql"))
	w.write(conn, "\x00query")
	w.expect(conn, "\x00query")
	assert.Equal(t, "postgresql", conn.ConnectionState().NegotiatedProtocol)
}

func TestSlowClientIsStillJudgedAndUsesOneConnection(t *testing.T) {
	w := newWorld(t)
	accepted := make(chan struct{}, 4)
	port := w.tcp(func(conn net.Conn) {
		accepted <- struct{}{}
		secured := tls.Server(conn, w.serverTLS())
		if _, err := secured.Read(make([]byte, 1024)); err == nil {
			_, _ = io.WriteString(secured, "HTTP/1.1 204 No Content\r\n\r\n")
		}
	})
	w.start("api.test:" + port)
	conn := tls.Client(w.dial("api.test:"+port), trusting(w.session.CA(), "api.test"))
	receive(t, accepted)
	assert.Equal(t, events.NetHostMismatch, w.raw(conn, "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n").denied())
	assert.Equal(t, 204, w.raw(conn, "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n").status)
	assert.Empty(t, accepted)
}

func TestBulkAndHalfClose(t *testing.T) {
	const size = 32 << 20
	w := newWorld(t)
	port := w.tcp(func(conn net.Conn) {
		_, _ = io.WriteString(conn, digest(conn))
		_, _ = io.Copy(conn, noise(size))
	})
	w.start("api.test:" + port)
	conn := w.dial("api.test:" + port)
	_, err := io.Copy(conn, noise(size))
	require.NoError(t, err)
	require.NoError(t, conn.CloseWrite())
	want := digest(noise(size))
	w.expect(conn, want)
	assert.Equal(t, want, digest(conn))
}

func TestTheEndOfABurstArrivesWhileTheServerWaits(t *testing.T) {
	const size = 4<<20 + 1
	bursts := func(conn net.Conn) {
		for ask := make([]byte, 1); ; {
			if _, err := conn.Read(ask); err != nil {
				return
			}
			_, _ = io.Copy(conn, noise(size))
		}
	}
	w := newWorld(t)
	port := w.tcp(bursts)
	inTLS := w.tcp(func(conn net.Conn) { bursts(tls.Server(conn, w.serverTLS())) })
	w.start("api.test:"+port, "api.test:"+inTLS)
	want := digest(noise(size))
	for _, conn := range []net.Conn{w.dial("api.test:" + port), tls.Client(w.dial("api.test:"+inTLS), trusting(w.session.CA(), "api.test"))} {
		for range 3 {
			w.write(conn, "\x00")
			require.Equal(t, want, digest(io.LimitReader(conn, size)))
		}
	}
}

func (w *world) passthrough(entry string) {
	r := w.rule(entry)
	r.TLS = contract.Passthrough
	w.job.Network.Allow = append(w.job.Network.Allow, r)
}

func TestPassthrough(t *testing.T) {
	const request = "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n"
	w := newWorld(t)
	port := w.web(https, showAuthorization)
	w.passthrough("api.test:" + port)
	w.grant(port, nil)
	w.start()

	pinned := tls.Client(w.dial("api.test:"+port), trusting(w.companyCA.PEM(), "api.test"))
	assert.Equal(t, 200, w.raw(pinned, request).status)
	assert.Empty(t, w.raw(pinned, request).body, "nothing is brokered")
	fronted := tls.Client(w.dial("api.test:"+port), trusting(w.session.CA(), "other.test"))
	assert.Equal(t, events.NetHostMismatch, w.raw(fronted, request).denied())

	decisions, _ := w.end()
	require.Len(t, decisions, 2)
	assert.Equal(t, "tls", decisions[0].Protocol)
}

func TestDenyRuleWithPathsOpensPassthrough(t *testing.T) {
	w := newWorld(t)
	port := w.web(https, w.unreachable)
	w.passthrough("api.test:" + port)
	w.job.Network.Deny = []contract.NetworkRule{{Host: "api.test", Paths: []string{"/admin"}}}
	w.start()
	assert.Equal(t, events.NetDenyRule, w.get(https, "api.test:"+port+"/admin").denied())

	conn := w.dial("api.test:" + port)
	require.Error(t, tls.Client(conn, trusting(w.companyCA.PEM(), "api.test")).Handshake())
	_, _ = io.Copy(io.Discard, conn)
	_, blocked := w.end()
	assert.Equal(t, []events.NetworkReason{events.NetDenyRule, events.NetHandshake}, reasons(blocked))
}
