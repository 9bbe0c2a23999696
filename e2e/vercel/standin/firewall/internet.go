package firewall

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/triplane-run/triplane/services/executor/gateway/ca"
)

// Internet is all that lies beyond the firewalls: the hosts that a test has added, each a server on loopback.
// Nothing else is ever dialled.
type Internet struct {
	authority *ca.Authority
	roots     []byte
	transport *http.Transport
	// signer signs the tokens of forwarded requests.
	signer func() (*rsa.PrivateKey, error)

	mu        sync.Mutex
	last      netip.Addr
	addresses map[string]netip.Addr
	routes    map[netip.AddrPort]netip.AddrPort
	servers   []*httptest.Server
	lookups   []string
}

// quiet is for servers whose clients are meant to fail.
var quiet = log.New(io.Discard, "", 0)

// NewInternet returns one without hosts. Guests and firewalls trust those that AddHost adds, and roots (PEM).
func NewInternet(roots []byte) (*Internet, error) {
	authority, err := ca.New()
	if err != nil {
		return nil, err
	}
	n := &Internet{
		authority: authority, roots: slices.Concat(authority.PEM(), roots), last: netip.MustParseAddr("203.0.113.0"),
		addresses: map[string]netip.Addr{}, routes: map[netip.AddrPort]netip.AddrPort{},
		signer: sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) }),
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(n.roots)
	n.transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true, DisableCompression: true, ForceAttemptHTTP2: true,
		DialContext: func(_ context.Context, _, target string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(target) // the transport wrote it
			number, _ := strconv.ParseUint(port, 10, 16)
			return n.dial(netip.AddrPortFrom(n.resolve(host), uint16(number)))
		},
	}
	return n, nil
}

// Roots returns the certificates, as PEM, that stand for the public ones.
func (n *Internet) Roots() []byte { return n.roots }

// AddHost serves HTTP on port 80 and HTTPS on 443, under every name given, at one address as a CDN does. If
// the first name is an address, it is that one.
func (n *Internet) AddHost(handler http.Handler, first string, more ...string) netip.Addr {
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, quiet
	secure.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name := first
		if slices.Contains(more, hello.ServerName) {
			name = hello.ServerName
		}
		cert, err := n.authority.Issue(name)
		if err != nil {
			return nil, err
		}
		return &tls.Config{Certificates: []tls.Certificate{*cert}, NextProtos: []string{"h2", "http/1.1"}}, nil
	}}
	secure.StartTLS()

	n.mu.Lock()
	defer n.mu.Unlock()
	addr := n.place(first)
	for _, name := range more {
		n.addresses[name] = addr
	}
	n.servers = append(n.servers, plain, secure)
	n.routes[netip.AddrPortFrom(addr, 80)] = plain.Listener.Addr().(*net.TCPAddr).AddrPort()
	n.routes[netip.AddrPortFrom(addr, 443)] = secure.Listener.Addr().(*net.TCPAddr).AddrPort()
	return addr
}

// Route leads a port of a name or an address to a server on loopback. It panics on any other target.
func (n *Internet) Route(from, to string) netip.Addr {
	host, port, err := net.SplitHostPort(from)
	number, badPort := strconv.ParseUint(port, 10, 16)
	target, badTarget := netip.ParseAddrPort(to)
	if err != nil || badPort != nil || badTarget != nil || !target.Addr().IsLoopback() {
		panic(fmt.Sprintf("a route leads from HOST:PORT to a port on loopback, not from %q to %q", from, to))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	addr := n.place(host)
	n.routes[netip.AddrPortFrom(addr, uint16(number))] = target
	return addr
}

// place gives a name an address, unless it is one or has one.
func (n *Internet) place(host string) netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr
	}
	if !n.addresses[host].IsValid() {
		n.last = n.last.Next()
		n.addresses[host] = n.last
	}
	return n.addresses[host]
}

// Lookups lists the names whose lookup got past a firewall.
func (n *Internet) Lookups() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.lookups)
}

func (n *Internet) lookUp(name string) netip.Addr {
	n.mu.Lock()
	n.lookups = append(n.lookups, name)
	n.mu.Unlock()
	return n.resolve(name)
}

// resolve returns the zero address for an unknown name.
func (n *Internet) resolve(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.addresses[strings.ToLower(name)]
}

func (n *Internet) dial(dst netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	target, ok := n.routes[dst]
	n.mu.Unlock()
	if !ok {
		return nil, fmt.Errorf("nothing listens at %s", dst)
	}
	return net.Dial("tcp", target.String())
}

// Close stops the hosts.
func (n *Internet) Close() {
	n.mu.Lock()
	servers := n.servers
	n.mu.Unlock()
	for _, server := range servers {
		server.CloseClientConnections()
		server.Close()
	}
}
