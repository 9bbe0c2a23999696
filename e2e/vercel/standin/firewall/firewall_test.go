package firewall

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(t *testing.T, text string) (p Policy) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &p))
	return p
}

func TestAStarStandsForWholeLabels(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"a.com", "A.com.", true}, {"A.com", "a.com", true}, {"a.com", "x.a.com", false},
		{"*.a.com", "x.a.com", true}, {"*.a.com", "y.x.a.com", true}, {"*.a.com", "a.com", false}, {"*.a.com", "x.aa.com", false},
		{"w.*.com", "w.x.com", true}, {"w.*.com", "w.x.y.com", false}, {"*", "x.y.z", true},
	} {
		assert.Equal(t, c.want, parse(t, `{"allow":["`+c.pattern+`"]}`).resolves(c.name), "%v", c)
	}
	p := parse(t, `{"allow":{"*":[],"*.a.com":[{"transform":[]}],"x.a.com":[{"transform":[]},{"transform":[]}]}}`)
	for name, want := range map[string]int{"b.com": 0, "y.a.com": 1, "x.a.com": 2} {
		rules, _ := p.rulesFor(name)
		assert.Len(t, rules, want, name)
	}
}

func TestABadPolicyIsRefused(t *testing.T) {
	bad := []string{
		`{"mode":"allow-all","allow":[]}`, `{"allowedDomains":[]}`, `{"allow":["api*.a.com"]}`, `{"allow":["a.com:443"]}`,
		`{"allow":"a.com"}`, `{"subnets":{"allow":["192.0.2.1"]}}`,
	}
	for _, rule := range []string{
		`{}`, `{"transform":[],"response":{"statusCode":403}}`, `{"forwardURL":"http://a.com"}`, `{"forwardURL":"https://a.com?x"}`,
		`{"response":{"statusCode":199}}`, `{"response":{"statusCode":403,"body":"no"}}`,
		`{"response":{"statusCode":204,"body":"","contentType":"text/plain"}}`, `{"response":{"statusCode":403,"headers":{"Connection":"close"}}}`,
		`{"transform":[],"match":{"path":{}}}`, `{"transform":[],"match":{"path":{"regex":"(?=a)"}}}`, `{"transform":[],"match":{"query":[]}}`,
	} {
		bad = append(bad, `{"allow":{"a.com":[`+rule+`]}}`)
	}
	for _, text := range bad {
		assert.Error(t, json.Unmarshal([]byte(text), new(Policy)), text)
	}
}

func TestEveryPartOfAMatchMustHold(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "https://a.com/v1/../%61?k=1&k=2", nil)
	r.Header.Set("X-Key", "Value")
	for text, want := range map[string]bool{
		`{}`: true, `{"method":["PUT","GET"]}`: true, `{"method":["get"]}`: false,
		`{"path":{"startsWith":"/v1/"}}`: true, `{"path":{"exact":"/a"}}`: false, `{"path":{"regex":"%61"}}`: true,
		`{"path":{"regex":"v1"},"method":["PUT"]}`:                          false,
		`{"queryString":[{"key":{"exact":"k"},"value":{"exact":"2"}}]}`:     true,
		`{"queryString":[{"key":{"exact":"k"}},{"key":{"exact":"K"}}]}`:     false,
		`{"headers":[{"key":{"exact":"x-key"},"value":{"exact":"Value"}}]}`: true,
		`{"headers":[{"key":{"exact":"x-key"},"value":{"exact":"value"}}]}`: false,
		`{"headers":[{"key":{"exact":"host"},"value":{"exact":"a.com"}}]}`:  true,
	} {
		var m Match
		require.NoError(t, strictly([]byte(text), &m))
		assert.Equal(t, want, m.holds(r), text)
	}
}

func TestAReplyHasAnotherShapeAndNoSecret(t *testing.T) {
	shown, err := json.Marshal(parse(t, `{"subnets":{"deny":["192.0.2.0/24"]},"allow":{"b.com":[{"forwardURL":"https://c.com"}],
		"a.com":[{"match":{"path":{"regex":"^/v1"}},"transform":[{"headers":{"K":"secret"}}]},{"response":{"statusCode":403}}]}}`))
	require.NoError(t, err)
	assert.JSONEq(t, `{"mode":"custom","allowedDomains":["a.com","b.com"],"deniedCIDRs":["192.0.2.0/24"],
		"injectionRules":[{"domain":"a.com","headerNames":["K"],"match":{"path":{"regex":"^/v1"}}}],
		"forwardRules":[{"domain":"b.com","forwardURL":"https://c.com"}]}`, string(shown))
}

func TestPostgresIsJudgedByItsSNIAndOutlastsAnUpdate(t *testing.T) {
	internet, err := NewInternet(nil)
	require.NoError(t, err)
	cert, err := internet.authority.Issue("db.example.com")
	require.NoError(t, err)
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	go func() {
		conn, err := server.Accept()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		_, _ = io.CopyN(io.Discard, conn, 8)
		_, _ = conn.Write([]byte("S"))
		secure := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*cert}, SessionTicketsDisabled: true})
		_, _ = io.Copy(secure, secure)
	}()
	addr := internet.Route("db.example.com:5432", server.Addr().String())
	wall, err := New(internet, Identity{}, parse(t, `{"allow":["db.example.com"]}`))
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(internet.Roots())
	connect := func(name string) *tls.Conn {
		conn, far := net.Pipe()
		t.Cleanup(func() { conn.Close() })
		go wall.ServeTCP(far, netip.AddrPortFrom(addr, 5432))
		_, err := conn.Write(postgresWantsTLS)
		require.NoError(t, err)
		_, err = io.CopyN(io.Discard, conn, 1)
		require.NoError(t, err)
		return tls.Client(conn, &tls.Config{ServerName: name, RootCAs: roots})
	}
	require.ErrorIs(t, connect("other.example.com").Handshake(), io.EOF)
	conn := connect("db.example.com")
	require.NoError(t, conn.Handshake())

	wall.Set(Policy{})
	_, err = conn.Write([]byte("select"))
	require.NoError(t, err)
	echo, err := io.ReadAll(io.LimitReader(conn, 6))
	require.NoError(t, err)
	assert.Equal(t, "select", string(echo))
}
