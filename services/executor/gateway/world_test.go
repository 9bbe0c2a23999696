package gateway_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/gateway/ca"
)

const deadline = 30 * time.Second

var loopback = netip.MustParseAddr("127.0.0.1")

func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		panic("a test reached for the machine's resolver")
	}}
	goleak.VerifyTestMain(m)
}

// world is a gateway, a guest, a name server and the servers of one test, all on loopback.
// api.test and other.test are fixed hosts; any other name goes to the name server.
type world struct {
	testing.TB
	options   gateway.Options
	job       gateway.Job
	session   *gateway.Session
	companyCA *ca.Authority
	leaseLost atomic.Bool
	log       bytes.Buffer

	trap    net.Listener
	pairing sync.Mutex
	serving sync.WaitGroup

	mu      sync.Mutex
	records map[string][]netip.Addr
	asked   []string
}

func newWorld(t testing.TB) *world {
	w := &world{TB: t, records: map[string][]netip.Addr{}}
	var err error
	w.companyCA, err = ca.New()
	require.NoError(t, err)
	w.trap = w.listen()
	w.options = gateway.Options{
		Hosts:       map[string]netip.Addr{"api.test": loopback, "Other.Test.": loopback},
		ExtraCAFile: filepath.Join(t.TempDir(), "ca.pem"),
		Resolver:    w.nameServer(),
	}
	require.NoError(t, os.WriteFile(w.options.ExtraCAFile, w.companyCA.PEM(), 0o600))
	w.job = gateway.Job{Held: func() bool { return !w.leaseLost.Load() }}
	w.job.Network.CredentialMode = contract.HostBrokered
	return w
}

func (w *world) rule(entry string) contract.NetworkRule {
	r, err := contract.ParseNetworkRule(entry)
	require.NoError(w, err)
	return r
}

func (w *world) open(allow ...string) {
	for _, entry := range allow {
		w.job.Network.Allow = append(w.job.Network.Allow, w.rule(entry))
	}
	g, err := gateway.New(w.options)
	require.NoError(w, err)
	w.session, err = g.Open(w.job)
	require.NoError(w, err)
	w.Cleanup(func() {
		w.session.Close()
		w.serving.Wait()
	})
}

// start opens the session with more entries allowed, and begins a step.
func (w *world) start(allow ...string) {
	w.open(allow...)
	require.NoError(w, w.session.Begin(gateway.Step{Name: "agent", Try: 1}, &w.log))
}

// end leaves out early dials, since whether there is one depends on how soon the guest speaks.
func (w *world) end() ([]events.Decision, []events.Blocked) {
	blocked, err := w.session.End()
	require.NoError(w, err)
	var decisions []events.Decision
	for line := range strings.Lines(w.log.String()) {
		var d events.Decision
		require.NoError(w, json.Unmarshal([]byte(line), &d))
		if d.Protocol != "connect" {
			decisions = append(decisions, d)
		}
	}
	return decisions, blocked
}

func (w *world) listen() net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w, err)
	w.Cleanup(func() { _ = l.Close() })
	return l
}

func portOf(l net.Listener) string { return strconv.Itoa(l.Addr().(*net.TCPAddr).Port) }

func (w *world) nameServer() *net.Resolver {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(w, err)
	w.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			w.answer(&m)
			reply, _ := m.Pack()
			_, _ = conn.WriteTo(reply, from)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
}

// answer gives a name's records one at a time, and then stays with the last.
func (w *world) answer(m *dnsmessage.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	q := m.Questions[0]
	name := strings.TrimSuffix(q.Name.String(), ".")
	w.asked = append(w.asked, name)
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	switch addrs := w.records[name]; {
	case addrs == nil:
		m.RCode = dnsmessage.RCodeNameError
	case q.Type == dnsmessage.TypeA:
		m.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: addrs[0].As4()},
		}}
		w.records[name] = addrs[min(1, len(addrs)-1):]
	}
}

func (w *world) resolves(name string, addrs ...netip.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.records[name] = addrs
}

func (w *world) queries() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]string(nil), w.asked...)
}

// flavour is how a client or a server speaks HTTP.
type flavour struct {
	tls, h2 bool
	// announced makes a client name HTTP/1.1 in its handshake. One that does not, and is then slow to speak, has the
	// server dialled for it with no protocol, which a server that speaks only HTTP/2 refuses.
	announced bool
}

var (
	plain, h2c       = flavour{}, flavour{h2: true}
	https, httpsOnH2 = flavour{tls: true}, flavour{tls: true, h2: true}
)

func (f flavour) protocols() *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(!f.h2)
	p.SetHTTP2(f.h2 && f.tls)
	p.SetUnencryptedHTTP2(f.h2 && !f.tls)
	return &p
}

func (f flavour) url(host string) string {
	if f.tls {
		return "https://" + host
	}
	return "http://" + host
}

func (w *world) serverTLS(protocols ...string) *tls.Config {
	return &tls.Config{NextProtos: protocols, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == "" {
			return w.companyCA.Issue(loopback.String())
		}
		return w.companyCA.Issue(hello.ServerName)
	}}
}

// web starts a server and returns its port.
func (w *world) web(f flavour, handler http.HandlerFunc) string {
	l := w.listen()
	server := &http.Server{Handler: handler, Protocols: f.protocols(), TLSConfig: w.serverTLS(), ErrorLog: log.New(io.Discard, "", 0)}
	w.Cleanup(func() { _ = server.Close() })
	go func() {
		if f.tls {
			_ = server.ServeTLS(l, "", "")
		} else {
			_ = server.Serve(l)
		}
	}()
	return portOf(l)
}

// tcp starts a server of any other protocol and returns its port.
func (w *world) tcp(serve func(net.Conn)) string {
	l := w.listen()
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return portOf(l)
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func (w *world) unreachable(_ http.ResponseWriter, r *http.Request) {
	w.Errorf("%s %s reached the server", r.Method, r.RequestURI)
}

func question(name string, kind dnsmessage.Type) []byte {
	m := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(strings.TrimSuffix(name, ".") + "."), Type: kind, Class: dnsmessage.ClassINET}}}
	packet, _ := m.Pack()
	return packet
}

// lookUp returns the invalid address if the guest gets none.
func (w *world) lookUp(name string, kind dnsmessage.Type) netip.Addr {
	var m dnsmessage.Message
	require.NoError(w, m.Unpack(w.session.ServeDNS(question(name, kind), netip.AddrPortFrom(loopback, 53))))
	if len(m.Answers) == 0 {
		return netip.Addr{}
	}
	return netip.AddrFrom4(m.Answers[0].Body.(*dnsmessage.AResource).A)
}

// dial is a guest's connect: the socket goes to the gateway, which is told what was asked for.
func (w *world) dial(hostPort string) *net.TCPConn {
	host, port, err := net.SplitHostPort(hostPort)
	require.NoError(w, err)
	addr, err := netip.ParseAddr(host)
	if err != nil {
		addr = w.lookUp(host, dnsmessage.TypeA)
	}
	dst := netip.MustParseAddrPort(net.JoinHostPort(addr.String(), port))

	w.pairing.Lock()
	defer w.pairing.Unlock()
	guest, err := net.Dial("tcp", w.trap.Addr().String())
	require.NoError(w, err)
	caught, err := w.trap.Accept()
	require.NoError(w, err)
	session := w.session
	w.serving.Go(func() { session.ServeTCP(caught, dst) })
	w.Cleanup(func() { _ = guest.Close() })
	require.NoError(w, guest.SetDeadline(time.Now().Add(deadline)))
	return guest.(*net.TCPConn)
}

func trusting(pem []byte, name string, protocols ...string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots, ServerName: name, NextProtos: protocols}
}

func (w *world) client(f flavour) *http.Client {
	transport := &http.Transport{
		DialContext:     func(_ context.Context, _, address string) (net.Conn, error) { return w.dial(address), nil },
		TLSClientConfig: trusting(w.session.CA(), ""), Protocols: f.protocols(),
		DisableCompression: true, ExpectContinueTimeout: deadline,
	}
	if f.announced {
		transport.TLSClientConfig.NextProtos = []string{"http/1.1"}
	}
	return &http.Client{Transport: transport, Timeout: deadline}
}

// reply is a response that has been read.
type reply struct {
	status          int
	header, trailer http.Header
	body            string
}

func (r reply) denied() events.NetworkReason {
	return events.NetworkReason(r.header.Get("Triplane-Denied"))
}

func (w *world) read(response *http.Response, err error) reply {
	require.NoError(w, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(w, err)
	return reply{status: response.StatusCode, header: response.Header, trailer: response.Trailer, body: string(body)}
}

// request takes headers as names and values in turn.
func (w *world) request(method, url string, body io.Reader, headers ...string) *http.Request {
	r, err := http.NewRequest(method, url, body)
	require.NoError(w, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func (w *world) send(client *http.Client, r *http.Request) reply {
	return w.read(client.Do(r))
}

func (w *world) do(f flavour, method, hostAndPath string, headers ...string) reply {
	client := w.client(f)
	defer client.CloseIdleConnections()
	return w.send(client, w.request(method, f.url(hostAndPath), nil, headers...))
}

func (w *world) get(f flavour, hostAndPath string, headers ...string) reply {
	return w.do(f, http.MethodGet, hostAndPath, headers...)
}

// raw sends a request exactly as it is written.
func (w *world) raw(conn net.Conn, request string) reply {
	w.write(conn, request)
	return w.read(http.ReadResponse(bufio.NewReader(conn), nil))
}

func (w *world) write(to io.Writer, text string) {
	_, err := io.WriteString(to, text)
	require.NoError(w, err)
}

func (w *world) expect(from io.Reader, text string) {
	got := make([]byte, len(text))
	_, err := io.ReadFull(from, got)
	require.NoError(w, err)
	require.Equal(w, text, string(got))
}

// expectEnd fails unless the connection ends with no further byte.
func (w *world) expectEnd(from io.Reader) {
	rest, err := io.ReadAll(from)
	require.NotErrorIs(w, err, os.ErrDeadlineExceeded)
	require.Empty(w, string(rest))
}

func receive[T any](t testing.TB, from <-chan T) T {
	select {
	case v := <-from:
		return v
	case <-time.After(deadline):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func reasons(blocked []events.Blocked) []events.NetworkReason {
	var list []events.NetworkReason
	for _, b := range blocked {
		list = append(list, events.NetworkReason(b.Reason))
	}
	return list
}
