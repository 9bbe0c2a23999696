// Package upstream starts the servers that a test's jobs reach through the gateway. They listen on
// loopback, under names that only the world's config knows.
//
//	servers := upstream.New(t)
//	api := servers.HTTPS("api.test", upstream.Text("hello"))
//	servers.Configure(w, "")
//	w.Run("run", "--allow", api.Host, "--", "curl", api.URL)
package upstream

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/services/executor/gateway/ca"
)

// Network is a set of servers with one private CA. They stop when the test ends.
type Network struct {
	t         testing.TB
	authority *ca.Authority
	names     []string
}

// New returns a network with no server.
func New(t testing.TB) *Network {
	t.Helper()
	authority, err := ca.New()
	require.NoError(t, err)
	return &Network{t: t, authority: authority}
}

// CA returns the certificate that vouches for the servers, as PEM.
func (n *Network) CA() string { return string(n.authority.PEM()) }

// Gateway returns the config's gateway section for the names so far. It writes the CA into the world.
func (n *Network) Gateway(w *harness.World) string {
	var hosts []string
	for _, name := range n.names {
		hosts = append(hosts, name+": 127.0.0.1")
	}
	return fmt.Sprintf("gateway:\n  extra_ca_file: %q\n  hosts: {%s}\n", w.Write("upstream-ca.pem", n.CA()), strings.Join(hosts, ", "))
}

// Configure gives the world a config of Gateway's section and the rest.
func (n *Network) Configure(w *harness.World, rest string) {
	n.t.Helper()
	w.Configure(n.Gateway(w) + rest)
}

// Name makes a name lead to loopback, and returns it with the port.
func (n *Network) Name(name string, port int) string {
	if net.ParseIP(name) == nil && !slices.Contains(n.names, name) {
		n.names = append(n.names, name)
	}
	return net.JoinHostPort(name, strconv.Itoa(port))
}

// Listen returns a listener on a free port, and its name with that port.
func (n *Network) Listen(name string) (net.Listener, string) { return n.listen(name, 0) }

func (n *Network) listen(name string, port int) (net.Listener, string) {
	n.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	require.NoError(n.t, err)
	n.t.Cleanup(func() { listener.Close() })
	return listener, n.Name(name, listener.Addr().(*net.TCPAddr).Port)
}

// TCP serves each connection and closes it. It returns the name with the port.
func (n *Network) TCP(name string, serve func(net.Conn)) string {
	listener, host := n.Listen(name)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return host
}

// TLS returns a server's settings, with a certificate for the name.
func (n *Network) TLS(name string) *tls.Config {
	n.t.Helper()
	cert, err := n.authority.Issue(name)
	require.NoError(n.t, err)
	return &tls.Config{Certificates: []tls.Certificate{*cert}}
}

// Server is an HTTP server that remembers what it was asked.
type Server struct {
	// Host is the name and the port, as a network rule has them. URL has no final slash.
	Host, URL string
	Port      int

	mu       sync.Mutex
	requests []Request
}

// Request is one request as the server saw it.
type Request struct {
	Method, Host, Target, Proto string
	Header                      http.Header
}

// Site describes a server. Its zero value speaks HTTP/2 and HTTP/1.1 over TLS, on a free port.
type Site struct {
	Name    string
	Handler http.Handler
	// Port is for tests in a network namespace of their own.
	Port             int
	Plain, OnlyHTTP1 bool
}

// HTTPS starts the usual Site.
func (n *Network) HTTPS(name string, handler http.Handler) *Server {
	n.t.Helper()
	return n.Start(Site{Name: name, Handler: handler})
}

// Start starts a server.
func (n *Network) Start(site Site) *Server {
	n.t.Helper()
	listener, host := n.listen(site.Name, site.Port)
	s := &Server{Host: host, URL: "https://" + host, Port: listener.Addr().(*net.TCPAddr).Port}
	server := &http.Server{
		TLSConfig: n.TLS(site.Name), Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			s.requests = append(s.requests, Request{Method: r.Method, Host: r.Host, Target: r.RequestURI, Proto: r.Proto, Header: r.Header.Clone()})
			s.mu.Unlock()
			site.Handler.ServeHTTP(w, r)
		}),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(!site.OnlyHTTP1)
	n.t.Cleanup(func() { server.Close() })
	if site.Plain {
		s.URL = "http://" + host
		go server.Serve(listener) //nolint:errcheck // It ends with the test.
	} else {
		go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the test.
	}
	return s
}

// Requests returns those so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Asked returns the method and target of each request so far, such as "GET /a?b".
func (s *Server) Asked() []string {
	var lines []string
	for _, r := range s.Requests() {
		lines = append(lines, r.Method+" "+r.Target)
	}
	return lines
}

// Text answers every request with one line.
func Text(line string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, line) })
}
