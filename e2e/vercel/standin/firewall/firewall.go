package firewall

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/triplane-run/triplane/services/executor/gateway/ca"
)

// Firewall stands between one VM and the internet. It tells nobody what it denied.
type Firewall struct {
	internet        *Internet
	authority       *ca.Authority
	identity        Identity
	policy          atomic.Pointer[Policy]
	ingress, egress atomic.Int64
}

// New returns a firewall with a CA of its own.
func New(internet *Internet, identity Identity, policy Policy) (*Firewall, error) {
	authority, err := ca.New()
	f := &Firewall{internet: internet, authority: authority, identity: identity}
	f.Set(policy)
	return f, err
}

// Set replaces the policy. An open connection keeps the one that it was made under, which is the worse of
// the two things that Vercel may do.
func (f *Firewall) Set(policy Policy) { f.policy.Store(&policy) }

// Transfer returns the bytes that the guest has received and sent.
func (f *Firewall) Transfer() (ingress, egress int64) { return f.ingress.Load(), f.egress.Load() }

// CA returns the certificate, as PEM, under which the firewall opens TLS.
func (f *Firewall) CA() []byte { return f.authority.PEM() }

// ServeDNS answers a query.
func (f *Firewall) ServeDNS(packet []byte, _ netip.AddrPort) []byte {
	var query dnsmessage.Message
	if query.Unpack(packet) != nil || len(query.Questions) != 1 {
		return nil
	}
	question := query.Questions[0]
	reply := dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true}, Questions: query.Questions}
	var addr netip.Addr
	if name := strings.TrimSuffix(question.Name.String(), "."); f.policy.Load().resolves(name) {
		addr = f.internet.lookUp(name)
	}
	if !addr.IsValid() {
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA && addr.Is4() {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	answer, _ := reply.Pack() // it is nil on failure
	return answer
}

// ServeTCP serves a connection that the guest made to dst, or resets it.
func (f *Firewall) ServeTCP(conn net.Conn, dst netip.AddrPort) {
	defer conn.Close()
	if err := f.serve(&guest{Conn: conn, wall: f}, dst); err != nil {
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // it ends either way
		}
	}
}

var errDenied = errors.New("denied")

func (f *Firewall) serve(g *guest, dst netip.AddrPort) error {
	p := f.policy.Load()
	switch {
	case within(p.denied, dst.Addr()):
		return errDenied
	case p.open, within(p.allowed, dst.Addr()):
		return f.splice(g, dst)
	case len(p.domains) == 0:
		return errDenied
	}
	_, everything := p.domains["*"]
	patience := 10 * time.Second
	if everything {
		patience = time.Second // the server may be the one to speak first
	}
	name := g.serverName(patience)
	rules, allowed := p.rulesFor(name)
	named := netip.AddrPortFrom(f.internet.resolve(name), dst.Port())
	switch {
	case name == "" && everything:
		return f.splice(g, dst)
	case !allowed, within(p.denied, named.Addr()):
		return errDenied
	case len(rules) == 0:
		return f.splice(g, named)
	}
	return f.open(g, name, dst.Port(), rules)
}

// splice passes bytes both ways, untouched.
func (f *Firewall) splice(g *guest, dst netip.AddrPort) error {
	upstream, err := f.internet.dial(dst)
	if err != nil {
		return err
	}
	defer upstream.Close()
	if g.postgres {
		if _, err := upstream.Write(postgresWantsTLS); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, upstream, 1); err != nil {
			return err
		}
	}
	go func() {
		if _, err := io.Copy(upstream, g); err != nil {
			upstream.Close()
		}
		_ = upstream.(*net.TCPConn).CloseWrite() // the other direction tells of any failure
	}()
	_, err = io.Copy(g, upstream)
	return err
}

// guest is a connection that is metered, and whose first bytes can be read twice.
type guest struct {
	net.Conn
	wall *Firewall
	seen bytes.Buffer
	// postgres is set if the firewall has agreed to TLS in a Postgres server's place.
	postgres bool
}

var postgresWantsTLS = []byte{0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f}

func (g *guest) Read(p []byte) (n int, err error) {
	if g.seen.Len() > 0 {
		n, err = g.seen.Read(p)
	} else {
		n, err = g.Conn.Read(p)
	}
	g.wall.egress.Add(int64(n))
	return n, err
}

func (g *guest) Write(p []byte) (int, error) {
	n, err := g.Conn.Write(p)
	g.wall.ingress.Add(int64(n))
	return n, err
}

// serverName returns the SNI, or nothing if the guest sends none in time.
func (g *guest) serverName(patience time.Duration) (name string) {
	_ = g.SetReadDeadline(time.Now().Add(patience)) // a closed connection has no name either
	defer func() { _ = g.SetReadDeadline(time.Time{}) }()
	source := io.TeeReader(g.Conn, &g.seen)
	first := make([]byte, len(postgresWantsTLS))
	n, _ := io.ReadFull(source, first)
	if g.postgres = bytes.Equal(first, postgresWantsTLS); g.postgres {
		g.seen.Reset()
		n = 0
		_, _ = g.Write([]byte("S"))
	}
	_ = tls.Server(overheard{g.Conn, io.MultiReader(bytes.NewReader(first[:n]), source)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, io.EOF // that is all that was wanted
		},
	}).Handshake()
	return name
}

// overheard lets crypto/tls read a hello without answering it.
type overheard struct {
	net.Conn
	source io.Reader
}

func (o overheard) Read(p []byte) (int, error) { return o.source.Read(p) }
func (overheard) Write(p []byte) (int, error)  { return len(p), nil }
