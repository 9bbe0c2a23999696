package gateway_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/net/websocket"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
)

const getRoot = "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n"

func TestNothingOpenCarriesAnotherByte(t *testing.T) {
	for name, cut := range map[string]func(*world){
		"narrow": func(w *world) { w.session.Narrow(contract.StepNetwork{}) },
		"end":    func(w *world) { w.end() },
		"close":  func(w *world) { w.session.Close() },
		"lease":  func(w *world) { w.leaseLost.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			const bulk = 4 << 20
			w, next := newWorld(t), make(chan string, 1)
			web, stream := w.web(plain, hello), w.web(https, feed(next))
			sockets := w.web(plain, websocket.Handler(func(ws *websocket.Conn) { echo(ws) }).ServeHTTP)
			arrived := make(chan int64, 1)
			sink := w.tcp(func(conn net.Conn) {
				_, _ = io.CopyN(io.Discard, conn, bulk)
				_, _ = io.WriteString(conn, "got")
				n, _ := io.Copy(io.Discard, conn)
				arrived <- n
			})
			w.start("api.test:"+web, "api.test:"+stream, "api.test:"+sink, "api.test:"+sockets)

			idle, spliced := w.dial("api.test:"+web), w.dial("api.test:"+sink)
			require.Equal(t, "hello", w.raw(idle, getRoot).body)
			unused := tls.Client(w.dial("api.test:"+stream), trusting(w.session.CA(), "api.test", "http/1.1"))
			require.NoError(t, unused.Handshake())
			_, err := spliced.Write(make([]byte, bulk))
			require.NoError(t, err)
			w.expect(spliced, "got")
			subscription, ws := w.subscribe(httpsOnH2, "api.test:"+stream), w.websocket(plain, sockets)

			cut(w)
			next <- "data: late\n\n"
			w.expectEnd(subscription)
			for _, conn := range []net.Conn{idle, unused, spliced, ws} {
				_, _ = io.WriteString(conn, getRoot)
				w.expectEnd(conn)
			}
			assert.Zero(t, receive(t, arrived))
		})
	}
}

func TestNarrowingKeepsWhatIsStillAllowed(t *testing.T) {
	w, kept := newWorld(t), make(chan string, 1)
	mux := http.NewServeMux()
	mux.Handle("/kept", feed(kept))
	mux.Handle("/cut", feed(nil))
	port := w.web(plain, mux.ServeHTTP)
	w.start("api.test:" + port)
	stays, goes := w.subscribe(plain, "api.test:"+port+"/kept"), w.subscribe(plain, "api.test:"+port+"/cut")

	r := w.rule("api.test:" + port)
	r.Paths = []string{"/kept"}
	w.session.Narrow(contract.StepNetwork{Allow: []contract.NetworkRule{r}})
	w.expectEnd(goes)
	kept <- "more"
	w.expect(stays, "more")
	_, blocked := w.end()
	assert.Equal(t, []events.NetworkReason{events.NetTightened}, reasons(blocked))
}

func TestEachStepHasItsOwnPolicy(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, hello)
	api, other := "api.test:"+port, "other.test:"+port
	w.open(api, "127.0.0.1:"+port)
	w.expectEnd(w.dial("127.0.0.1:" + port))
	assert.False(t, w.lookUp("api.test", dnsmessage.TypeA).IsValid())

	require.NoError(t, w.session.Begin(gateway.Step{Name: "setup"}, io.Discard))
	require.Error(t, w.session.Begin(gateway.Step{Name: "twice"}, io.Discard))
	assert.Equal(t, "hello", w.get(plain, api).body)
	w.end()

	require.Error(t, w.session.Begin(gateway.Step{Granted: []string{"https://x"}}, io.Discard))
	require.NoError(t, w.session.Begin(gateway.Step{Name: "agent", Network: &contract.StepNetwork{}, Granted: []string{other}}, io.Discard))
	assert.Equal(t, events.NetNotInStep, w.get(plain, api).denied())
	assert.Equal(t, "hello", w.get(plain, other).body)
}

func TestNothingPassesUnrecorded(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, w.unreachable)
	w.open("api.test:" + port)
	from, broken := io.Pipe()
	require.NoError(t, from.Close())
	require.NoError(t, w.session.Begin(gateway.Step{}, broken))
	conn := w.dial("api.test:" + port)
	w.write(conn, getRoot)
	w.expectEnd(conn)
	_, err := w.session.End()
	require.ErrorIs(t, err, io.ErrClosedPipe)
}

func TestConnectionsAreBounded(t *testing.T) {
	w := newWorld(t)
	w.start()
	for range 1024 {
		require.Equal(t, http.StatusForbidden, w.raw(w.dial("api.test:80"), getRoot).status)
	}
	w.expectEnd(w.dial("api.test:80"))
	decisions, blocked := w.end()
	assert.Equal(t, []events.NetworkReason{events.NetNotAllowed, events.NetTooManyConnections}, reasons(blocked))
	assert.Less(t, len(decisions), 50)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, o := range map[string]gateway.Options{
		"gateway.hosts":         {Hosts: map[string]netip.Addr{"api.test": {}}},
		"gateway.private_hosts": {PrivateHosts: []string{"a*b"}},
		"gateway.extra_ca_file": {ExtraCAFile: os.DevNull},
		"gateway.proxy":         {Proxy: "socks5://user:hunter2@proxy.test"},
		"gateway.no_proxy":      {NoProxy: []string{""}},
	} {
		_, err := gateway.New(o)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	g, err := gateway.New(gateway.Options{})
	require.NoError(t, err)
	_, err = g.Open(gateway.Job{})
	require.ErrorContains(t, err, "lease")
	_, err = g.Open(gateway.Job{Held: func() bool { return true }, Grants: []gateway.Grant{{Name: "key", Secret: secret, Host: "api.test"}}})
	require.ErrorContains(t, err, "credential_mode")
}

// FuzzGuestBytes sends anything at all to a host that only one request may reach.
func FuzzGuestBytes(f *testing.F) {
	for _, seed := range []string{
		"GET /ok HTTP/1.1\r\nHost: api.test\r\n\r\nGET /no HTTP/1.1\r\nHost: api.test\r\n\r\n",
		"GET /ok HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\nContent-Length: 3\r\n\r\n0\r\n\r\nPUT /ok HTTP/1.0\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00", "\x16\x03\x01\x00\x04\x01\x00\x00\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		w := newWorld(t)
		port := w.web(plain, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/ok" || http.CanonicalHeaderKey(r.Method) != "Get" {
				w.unreachable(rw, r)
			}
		})
		r := w.rule("api.test:" + port)
		r.Methods, r.Paths = []string{"GET"}, []string{"/ok"}
		w.job.Network.Allow = []contract.NetworkRule{r}
		w.start()
		conn := w.dial("api.test:" + port)
		_, _ = io.WriteString(conn, sent)
		_ = conn.CloseWrite()
		_, err := io.Copy(io.Discard, conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		decisions, _ := w.end()
		require.NotEmpty(t, decisions)
	})
}
