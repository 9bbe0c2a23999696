//go:build linux

package sandboxtest

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/gateway/ca"
	"github.com/triplane-run/triplane/services/executor/gateway/names"
)

// secureHost answers 42 over HTTPS.
const secureHost = "secure.test"

// Gateway dials nothing. It tells a guest which address it asked for, and counts what it is handed.
type Gateway struct {
	authority            *ca.Authority
	cert                 *tls.Certificate
	connections, lookups atomic.Int32
	open                 atomic.Int32
}

// NewGateway returns a gateway with a new CA.
func NewGateway(t testing.TB) *Gateway {
	authority, err := ca.New()
	require.NoError(t, err)
	cert, err := authority.Issue(secureHost)
	require.NoError(t, err)
	return &Gateway{authority: authority, cert: cert}
}

// CA implements [sandbox.Gateway].
func (g *Gateway) CA() []byte { return g.authority.PEM() }

// ServeTCP implements [sandbox.Gateway]. It keeps the connection until the guest ends it.
func (g *Gateway) ServeTCP(conn net.Conn, dst netip.AddrPort) {
	defer conn.Close()
	g.connections.Add(1)
	g.open.Add(1)
	defer g.open.Add(-1)
	if dst.Port() != 443 {
		fmt.Fprintln(conn, dst)
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	secure := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*g.cert}})
	defer secure.Close()
	if _, err := http.ReadRequest(bufio.NewReader(secure)); err == nil {
		fmt.Fprint(secure, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\n42\n")
	}
}

// ServeDNS implements [sandbox.Gateway]. Every name has one address, and what is no query is told the server's.
func (g *Gateway) ServeDNS(packet []byte, server netip.AddrPort) []byte {
	g.lookups.Add(1)
	if query, ok := names.ParseQuery(packet); ok {
		return query.Answer(netip.MustParseAddr("192.0.2.1"))
	}
	return fmt.Appendln(nil, server)
}
