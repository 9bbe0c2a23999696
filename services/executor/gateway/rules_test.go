package gateway_test

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/gateway/names"
)

func TestAClientThatIsSlowToSpeakIsStillToldWhy(t *testing.T) {
	w := newWorld(t)
	w.start("closed.test:8080")
	denied, unreachable := w.dial("denied.test:8080"), w.dial("closed.test:8080")
	w.expectEnd(w.dial("silent.test:3306")) // so the others have been silent for as long
	time.Sleep(100 * time.Millisecond)
	assert.Equal(t, events.NetNotAllowed, w.raw(denied, "GET / HTTP/1.1\r\nHost: denied.test:8080\r\n\r\n").denied())
	assert.NotEmpty(t, w.raw(unreachable, "GET / HTTP/1.1\r\nHost: closed.test:8080\r\n\r\n").denied())
}

func TestNoRulesDenyEverything(t *testing.T) {
	w := newWorld(t)
	w.start()
	for _, f := range []flavour{plain, h2c, https, httpsOnH2} {
		got := w.get(f, "denied.test/a?token=hidden")
		assert.Equal(t, http.StatusForbidden, got.status)
		assert.Contains(t, got.body, `add "denied.test" to network.allow`)
	}
	database := w.dial("db.test:5432")
	w.write(database, "\x00\x00\x00\x08")
	w.expectEnd(database)
	w.expectEnd(w.dial("silent.test:3306"))
	assert.True(t, names.Range().Contains(w.lookUp("c2VjcmV0.lookup.test", dnsmessage.TypeA)))

	decisions, blocked := w.end()
	assert.Equal(t, []events.Blocked{
		{Host: "denied.test", Port: 80, Reason: "not_allowed", Count: 2, Allow: "denied.test", Step: "agent", Method: "GET", Path: "/a"},
		{Host: "denied.test", Port: 443, Reason: "not_allowed", Count: 2, Allow: "denied.test", Step: "agent", Method: "GET", Path: "/a"},
		{Host: "db.test", Port: 5432, Reason: "not_allowed", Count: 1, Allow: "db.test:5432", Step: "agent"},
		{Host: "silent.test", Port: 3306, Reason: "not_allowed", Count: 1, Allow: "silent.test:3306", Step: "agent"},
		{Host: "c2vjcmv0.lookup.test", Reason: "not_allowed", Count: 1, Allow: "c2vjcmv0.lookup.test", Step: "agent"},
	}, blocked)
	assert.Equal(t, events.Decision{
		Time: decisions[1].Time, Step: "agent", Try: 1, Verdict: events.Deny, Host: "denied.test", Port: 80,
		Method: "GET", Path: "/a", Reason: events.NetNotAllowed, Protocol: "http",
	}, decisions[1])
	assert.NotContains(t, w.log.String(), "hidden")
	assert.Empty(t, w.queries())
}

func TestOtherPortsStayClosed(t *testing.T) {
	w := newWorld(t)
	open, closed := w.web(plain, hello), w.web(plain, w.unreachable)
	w.start("api.test:" + open)
	assert.Equal(t, "hello", w.get(plain, "API.test.:"+open).body)
	assert.Equal(t, events.NetNotAllowed, w.get(plain, "api.test:"+closed).denied())
	decisions, _ := w.end()
	require.Len(t, decisions, 2)
	assert.Equal(t, events.Allow, decisions[0].Verdict)
	assert.Equal(t, "127.0.0.1", decisions[0].Address)
}

func TestRedirectToADeniedHost(t *testing.T) {
	w := newWorld(t)
	port := w.web(https, http.RedirectHandler("https://elsewhere.test/x", http.StatusFound).ServeHTTP)
	w.start("api.test:" + port)
	assert.Equal(t, http.StatusForbidden, w.get(https, "api.test:"+port).status)
	_, blocked := w.end()
	require.Len(t, blocked, 1)
	assert.Equal(t, "elsewhere.test", blocked[0].Host)
}

func TestFronting(t *testing.T) {
	w := newWorld(t)
	secure, bare := w.web(https, w.unreachable), w.web(plain, w.unreachable)
	w.start("api.test:"+secure, "other.test:"+secure, "api.test:"+bare, "127.0.0.1:"+bare)

	for f, port := range map[flavour]string{https: secure, httpsOnH2: secure, plain: bare, h2c: bare} {
		for _, host := range []string{"other.test:" + port, "api.test:1", "api.test.other.test"} {
			r := w.request(http.MethodGet, f.url("api.test:"+port), nil)
			r.Host = host
			assert.Equal(t, events.NetHostMismatch, w.send(w.client(f), r).denied(), "%v %s", f, host)
		}
	}
	bySNI := tls.Client(w.dial("api.test:"+secure), trusting(w.session.CA(), "other.test"))
	assert.Equal(t, events.NetHostMismatch, w.raw(bySNI, "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n").denied())
	for target, request := range map[string]string{
		"api.test:" + bare:  "GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n",
		"API.test:" + bare:  "frob / HTTP/1.1\r\nHost: other.test\r\n\r\n",
		"127.0.0.1:" + bare: "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n",
	} {
		assert.Equal(t, events.NetHostMismatch, w.raw(w.dial(target), request).denied(), request)
	}
	decisions, blocked := w.end()
	for _, d := range decisions {
		assert.NotEmpty(t, d.Claimed)
	}
	for _, b := range blocked {
		assert.Empty(t, b.Allow)
	}
}

func TestLiteralAddresses(t *testing.T) {
	w := newWorld(t)
	byName, byRange := w.web(plain, w.unreachable), w.web(https, hello)
	w.start("api.test:"+byName, "127.0.0.0/24:"+byRange)
	assert.Equal(t, events.NetPrivateAddress, w.get(plain, "127.0.0.1:"+byName).denied())
	assert.Equal(t, "hello", w.get(https, "127.0.0.1:"+byRange).body)

	w.resolves("inside.test", loopback)
	assert.Equal(t, events.NetNotAllowed, w.get(https, "inside.test:"+byRange).denied(), "a range opens no name")
	assert.Empty(t, w.queries())
	assert.Equal(t, events.NetBadName, w.get(plain, names.Range().Addr().String()).denied())
}

func TestNamesThatResolveToPrivateAddresses(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, hello)
	w.options.PrivateHosts = []string{"*.corp.test"}
	w.resolves("git.corp.test", loopback)
	w.resolves("public.test", loopback)
	w.start("*.test:" + port)
	assert.Equal(t, "hello", w.get(plain, "git.corp.test:"+port).body)
	assert.Equal(t, events.NetPrivateAddress, w.get(plain, "public.test:"+port).denied())
	assert.Equal(t, http.StatusBadGateway, w.get(plain, "missing.test:"+port).status)
	_, blocked := w.end()
	assert.Equal(t, []events.NetworkReason{events.NetPrivateAddress, events.NetUnresolved}, reasons(blocked))
	assert.Empty(t, blocked[0].Allow)
}

func TestRebinding(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Connection", "close") // The gateway must dial again for each request.
		hello(rw, r)
	})
	w.resolves("moving.test", loopback, loopback.Next())
	w.start("moving.test:"+port, "127.0.0.1:"+port)
	conn := w.dial("moving.test:" + port)
	for range 3 {
		assert.Equal(t, "hello", w.raw(conn, "GET / HTTP/1.1\r\nHost: moving.test\r\n\r\n").body)
	}
	assert.Equal(t, events.NetPrivateAddress, w.get(plain, "moving.test:"+port).denied())
}

func TestOwnPortsAreNeverReached(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, w.unreachable)
	w.options.Own = func() []netip.AddrPort { return []netip.AddrPort{netip.MustParseAddrPort("[::]:" + port)} }
	w.options.PrivateHosts = []string{"vouched.test"}
	w.resolves("vouched.test", loopback)
	w.start("api.test:"+port, "vouched.test:"+port, "127.0.0.0/24:"+port)
	for _, host := range []string{"api.test", "vouched.test", "127.0.0.1"} {
		assert.Equal(t, events.NetOwnPort, w.get(plain, host+":"+port).denied(), host)
	}
	assert.NotContains(t, w.get(plain, "other.test:"+port).body, "network.allow")
}

func TestEveryResolverIsTheGateway(t *testing.T) {
	w := newWorld(t)
	w.start("api.test", "127.0.0.0/24:53")
	conn := w.dial("127.0.0.9:53")
	for _, name := range []string{"api.test", "denied.test"} {
		query := question(name, dnsmessage.TypeA)
		w.write(conn, string(binary.BigEndian.AppendUint16(nil, uint16(len(query))))+string(query))
		want := w.session.ServeDNS(query, netip.AddrPortFrom(loopback, 53))
		w.expect(conn, string(binary.BigEndian.AppendUint16(nil, uint16(len(want))))+string(want))
	}
	w.write(conn, "\x00\x03ssh")
	w.expectEnd(conn)

	assert.False(t, w.lookUp("api.test", dnsmessage.TypeAAAA).IsValid())
	assert.False(t, w.lookUp("data.denied.test", dnsmessage.TypeTXT).IsValid())
	assert.False(t, w.lookUp("\x1b[2J.test", dnsmessage.TypeA).IsValid())
	assert.Equal(t, loopback, w.lookUp("app.localhost", dnsmessage.TypeA))
	assert.Nil(t, w.session.ServeDNS([]byte("noise"), netip.AddrPortFrom(loopback, 53)))

	_, blocked := w.end()
	assert.Equal(t, []events.Blocked{
		{Host: "denied.test", Reason: "not_allowed", Count: 2, Allow: "denied.test", Step: "agent"},
		{Host: "127.0.0.9", Port: 53, Reason: "bad_name", Count: 1, Step: "agent"},
		{Host: "data.denied.test", Reason: "not_allowed", Count: 1, Step: "agent"},
		{Host: `\x1b[2J.test`, Reason: "bad_name", Count: 1, Step: "agent"},
	}, blocked)
	assert.Empty(t, w.queries())
}

func TestWildcardsSpellOutLittle(t *testing.T) {
	w := newWorld(t)
	w.start("*.wild.test")
	w.lookUp("only-looked-up.wild.test", dnsmessage.TypeA)
	require.Empty(t, w.queries())
	for i := range 256 {
		require.Equal(t, events.NetUnresolved, w.get(plain, fmt.Sprintf("n%d.wild.test", i)).denied())
	}
	assert.Equal(t, events.NetTooManyNames, w.get(plain, "more.wild.test").denied())
	assert.Equal(t, events.NetUnresolved, w.get(plain, "n0.wild.test").denied())
	assert.NotContains(t, w.queries(), "more.wild.test")
}

func TestMethodAndPathRules(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(rw, r.RequestURI+r.Header.Get("Upgrade"))
	})
	allow, deny := w.rule("api.test:"+port), w.rule("api.test")
	allow.Methods, allow.Paths, deny.Paths = []string{"GET", "CONNECT"}, []string{"/v1/**"}, []string{"/v1/admin/**"}
	w.job.Network.Allow, w.job.Network.Deny = []contract.NetworkRule{allow}, []contract.NetworkRule{deny}
	w.start()
	ask := func(line, headers string) reply {
		return w.raw(w.dial("api.test:"+port), line+" HTTP/1.1\r\nHost: api.test\r\n"+headers+"\r\n")
	}
	for _, target := range []string{"/v1/a", "/%761/{a}|b?x=%zz;y", "/v1/@scope%2fname", "/v1//a?"} {
		assert.Equal(t, target, ask("GET "+target, "").body)
	}
	for line, want := range map[string]events.NetworkReason{
		"POST /v1/a":            events.NetMethod,
		"GET /v2/a":             events.NetPath,
		"GET /v1/%61dmin/x":     events.NetDenyRule,
		"GET /v1/%2e%2e/admin":  events.NetAmbiguousPath,
		"CONNECT api.test:4444": events.NetTunnel,
	} {
		assert.Equal(t, want, ask(line, "").denied(), line)
	}
	assert.Equal(t, events.NetMethod, ask("GET /v1/a", "X-HTTP-Method-Override: DELETE\r\n").denied())
	assert.Equal(t, events.NetPath, w.get(h2c, "api.test:"+port+"/v2").denied())
	for _, to := range []string{"h2c", "tcp", "websocket, h2c"} {
		assert.Equal(t, "/v1/a", ask("GET /v1/a", "Connection: Upgrade\r\nUpgrade: "+to+"\r\n").body, "the offer of %s is dropped", to)
	}
	spaced := w.request(http.MethodGet, "http://api.test:"+port, nil)
	spaced.URL.Opaque = "/v1/admin HTTP/1.1"
	assert.Equal(t, events.NetAmbiguousPath, w.send(w.client(h2c), spaced).denied())

	opaque := w.dial("api.test:" + port)
	w.write(opaque, "GET /v1/admin/x\r\n")
	w.expectEnd(opaque)
	_, blocked := w.end()
	assert.Contains(t, reasons(blocked), events.NetNotHTTP)
}

func TestWebPortsCarryOnlyHTTP(t *testing.T) {
	w := newWorld(t)
	w.start("web.test", "web.test:443")
	inTLS := tls.Client(w.dial("web.test:443"), trusting(w.session.CA(), "web.test"))
	for _, conn := range []io.ReadWriter{w.dial("web.test:80"), w.dial("web.test:443"), inTLS} {
		w.write(conn, "SSH-2.0-client\r\n")
		w.expectEnd(conn)
	}
	_, blocked := w.end()
	assert.Equal(t, []events.NetworkReason{events.NetNotHTTP, events.NetNotHTTP}, reasons(blocked))
	assert.Empty(t, w.queries())
}

func TestUnderACeilingTheOperatorVouchesOnlyForWhatItLists(t *testing.T) {
	w := newWorld(t)
	port, otherPort := w.web(plain, hello), w.web(plain, w.unreachable)
	w.options.PrivateHosts = []string{"*.corp.test"}
	for _, name := range []string{"git", "ledger", "named", "granted"} {
		w.resolves(name+".corp.test", loopback)
	}
	listed := w.rule("git.corp.test:" + port)
	listed.Methods = []string{http.MethodGet}
	w.job.Ceiling = &events.Ceiling{Network: contract.Network{Initial: contract.AllowAll, Allow: []contract.NetworkRule{listed}}}
	w.job.Network.Initial = contract.AllowAll
	w.open("named.corp.test:" + port)
	require.NoError(t, w.session.Begin(gateway.Step{Name: "agent", Try: 1, Granted: []string{"granted.corp.test:" + port}}, &w.log))

	assert.Equal(t, "hello", w.get(plain, "git.corp.test:"+port).body)
	assert.Equal(t, events.NetPrivateAddress, w.do(plain, http.MethodPost, "git.corp.test:"+port).denied())
	assert.Equal(t, events.NetPrivateAddress, w.get(plain, "git.corp.test:"+otherPort).denied())
	for _, name := range []string{"ledger.corp.test", "named.corp.test", "granted.corp.test", "api.test"} { // the last has a fixed address
		assert.Equal(t, events.NetPrivateAddress, w.get(plain, name+":"+port).denied(), name)
	}
}
