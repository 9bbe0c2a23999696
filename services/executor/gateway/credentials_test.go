package gateway_test

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
)

const secret = "real-7f3a9c51e2d84b60"

var masked = "Bearer " + strings.Repeat("*", len(secret))

func (w *world) grant(port string, change func(*gateway.Grant)) {
	g := gateway.Grant{Name: "key", Secret: secret + "\n", Host: "api.test:" + port, GuestEnv: "KEY"}
	if change != nil {
		change(&g)
	}
	w.job.Grants = append(w.job.Grants, g)
}

func showAuthorization(rw http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(rw, r.Header.Get("Authorization"))
}

func TestCredentialForms(t *testing.T) {
	for want, change := range map[[2]string]func(*gateway.Grant){
		{"Authorization", "Bearer " + secret}: nil,
		{"X-Api-Key", "v1 " + secret}:         func(g *gateway.Grant) { g.Header = "x-api-key: v1 {secret}" },
		{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("git:"+secret))}: func(g *gateway.Grant) { g.BasicUser = "git" },
	} {
		w, seen := newWorld(t), make(chan []string, 1)
		port := w.web(https, func(rw http.ResponseWriter, r *http.Request) {
			seen <- r.Header[want[0]]
			_, _ = io.WriteString(rw, r.Header.Get(want[0]))
		})
		w.grant(port, change)
		w.start("api.test:" + port)
		for _, headers := range [][]string{nil, {want[0], w.session.Env()["KEY"]}, {"Connection", want[0]}} {
			got := w.get(https, "api.test:"+port, headers...)
			assert.Equal(t, []string{want[1]}, receive(t, seen))
			assert.Regexp(t, `^\w+ \*+$`, got.body)
		}
		decisions, _ := w.end()
		assert.Equal(t, "key", decisions[0].Credential)
		assert.NotContains(t, w.log.String()+fmt.Sprint(w.session.Env()), secret)
	}
}

func TestCredentialScope(t *testing.T) {
	w := newWorld(t)
	port, otherPort := w.web(https, showAuthorization), w.web(https, showAuthorization)
	w.grant(port, func(g *gateway.Grant) {
		g.Methods, g.Paths, g.Rate = []string{"post", "TRACE"}, []string{"/v1/**"}, gateway.Rate{N: 2, Per: time.Hour}
	})
	w.start("*.test:"+port, "api.test:"+otherPort)
	placeholder := "Bearer " + w.session.Env()["KEY"]

	for _, outside := range [][2]string{{"GET", port + "/v1/a"}, {"TRACE", port + "/v1/a"}, {"POST", port + "/v2"}, {"POST", port + "/v1/../v2"}, {"POST", otherPort + "/v1/a"}} {
		got := w.do(https, outside[0], "api.test:"+outside[1])
		assert.Equal(t, http.StatusOK, got.status)
		assert.Empty(t, got.body, outside)
		assert.Equal(t, events.NetCredentialScope, w.do(https, outside[0], "api.test:"+outside[1], "Authorization", placeholder).denied())
	}
	assert.Equal(t, placeholder, w.do(https, "POST", "other.test:"+port+"/v1/a", "Authorization", placeholder).body)

	for range 2 {
		assert.Equal(t, masked, w.do(https, "POST", "api.test:"+port+"/v1/a").body)
	}
	got := w.do(https, "POST", "api.test:"+port+"/v1/a")
	assert.Equal(t, http.StatusTooManyRequests, got.status)
	assert.NotEmpty(t, got.header.Get("Retry-After"))
}

func TestGrantDoesNotWidenTheNetwork(t *testing.T) {
	w := newWorld(t)
	port := w.web(https, w.unreachable)
	w.grant(port, nil)
	w.start()
	assert.Equal(t, events.NetNotAllowed, w.get(https, "api.test:"+port).denied())
}

func TestPlainHTTPNeedsTheOperatorsWord(t *testing.T) {
	for allowed, want := range map[bool]string{false: "", true: masked} {
		w := newWorld(t)
		port := w.web(plain, showAuthorization)
		w.grant(port, func(g *gateway.Grant) { g.PlainHTTP = allowed })
		w.start("api.test:" + port)
		assert.Equal(t, want, w.get(plain, "api.test:"+port).body)
		refusal := w.get(plain, "api.test:"+port, "Authorization", w.session.Env()["KEY"]).denied()
		assert.Equal(t, !allowed, refusal == events.NetCredentialPlainHTTP)
	}
}

func TestGitReadOnly(t *testing.T) {
	w := newWorld(t)
	port := w.web(https, showAuthorization)
	w.grant(port, func(g *gateway.Grant) { g.GitReadOnly = true })
	w.start("api.test:" + port)
	repo := "api.test:" + port + "/acme/shop.git"
	assert.Equal(t, masked, w.get(https, repo+"/info/refs?service=git-upload-pack").body)
	assert.Equal(t, masked, w.do(https, "POST", repo+"/git-upload-pack", "Content-Type", "application/x-git-upload-pack-request").body)
	for _, write := range [][2]string{
		{"GET", "/info/refs?service=git-receive-pack"}, {"GET", "/info/refs?service=git-receive%2dpack"},
		{"POST", "/git-receive-pack"}, {"POST", "/git-receive-pack;/git-upload-pack/.."}, {"POST", "/files/git-upload-pack"},
		{"PUT", "/contents/a"}, {"POST", "/info/lfs/objects/batch"},
	} {
		assert.Equal(t, events.NetCredentialReadOnly, w.do(https, write[0], repo+write[1]).denied(), write)
	}
}

func TestEchoedSecretIsMasked(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server flavour) {
		w := newWorld(t)
		port := w.web(server, func(rw http.ResponseWriter, r *http.Request) {
			const stored = "Bearer " + secret
			switch h := rw.Header(); r.URL.Path {
			case "/everywhere":
				h.Set("Echo", stored)
				h.Set("X-"+secret, "in the name")
				rw.WriteHeader(http.StatusEarlyHints)
				for i := range stored[:15] { // The server's writes cut the secret in two.
					_, _ = io.WriteString(rw, stored[i:i+1])
				}
				_ = http.NewResponseController(rw).Flush()
				_, _ = io.WriteString(rw, stored[15:])
				h.Set(http.TrailerPrefix+"Late", stored)
			case "/gzip":
				h.Set("Content-Encoding", "gzip")
				h.Set("Asked", r.Header.Get("Accept-Encoding"))
				packed := gzip.NewWriter(rw)
				_, _ = io.WriteString(packed, stored)
				_ = packed.Close()
			case "/brotli":
				h.Set("Content-Encoding", "br")
				_, _ = io.WriteString(rw, "unreadable")
			default:
				http.ServeContent(rw, r, "", time.Time{}, strings.NewReader(stored))
			}
		})
		w.grant(port, func(g *gateway.Grant) { g.PlainHTTP, g.Paths = true, []string{"/everywhere"} })
		w.start("api.test:" + port)
		host := "api.test:" + port

		got, interim := w.withInterim(client, host+"/everywhere")
		assert.Equal(t, []string{masked, masked, masked, masked}, []string{interim.Get("Echo"), got.header.Get("Echo"), got.body, got.trailer.Get("Late")})
		assert.NotContains(t, strings.ToLower(fmt.Sprint(got, interim)), secret)

		got = w.get(client, host+"/gzip", "Accept-Encoding", "gzip, br")
		assert.Equal(t, []string{masked, "identity", ""}, []string{got.body, got.header.Get("Asked"), got.header.Get("Content-Encoding")})
		assert.Equal(t, events.NetUnreadableResponse, w.get(client, host+"/brotli").denied())
		assert.Equal(t, masked, w.get(client, host+"/stored", "Range", "bytes=8-12").body)
	})
}

func TestMalformedEchoIsNotQuoted(t *testing.T) {
	w := newWorld(t)
	port := w.tcp(func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1024))
		_, _ = io.WriteString(conn, secret+"\r\n\r\n")
	})
	w.grant(port, func(g *gateway.Grant) { g.PlainHTTP = true })
	w.start("api.test:" + port)
	got := w.get(plain, "api.test:"+port)
	assert.Equal(t, http.StatusBadGateway, got.status)
	assert.NotContains(t, got.body, secret)
}

func TestGuardedStreamsStillFlow(t *testing.T) {
	w, next := newWorld(t), make(chan string, 1)
	mux := http.NewServeMux()
	mux.Handle("/events", feed(next))
	mux.Handle("/v1/live", websocket.Handler(func(ws *websocket.Conn) {
		_, _ = io.WriteString(ws, ws.Request().Header.Get("Authorization"))
		echo(ws)
	}))
	port := w.web(https, mux.ServeHTTP)
	w.grant(port, nil)
	w.start("api.test:" + port)

	stream := w.subscribe(httpsOnH2, "api.test:"+port+"/events")
	for sent, want := range map[string]string{"data: Bearer " + secret + "\n\n": "data: " + masked + "\n\n", "ends in re": "ends in re"} {
		next <- sent
		w.expect(stream, want)
	}
	ws := w.websocket(https, port)
	w.expect(ws, masked)
	w.write(ws, secret[:10])
	w.expect(ws, secret[:10])
}

func TestGrantsEndWithTheSession(t *testing.T) {
	w := newWorld(t)
	port := w.web(https, w.unreachable)
	w.grant(port, nil)
	w.start("127.0.0.1:" + port)
	require.NotEmpty(t, w.session.Env())
	w.session.Close()
	assert.Empty(t, w.session.Env())
	require.Error(t, w.session.Begin(gateway.Step{Name: "late"}, io.Discard))
}

func TestTheNextSandboxKeepsRatePlaceholderAndCA(t *testing.T) {
	w := newWorld(t)
	port := w.web(https, showAuthorization)
	w.grant(port, func(g *gateway.Grant) { g.Rate = gateway.Rate{N: 2, Per: time.Hour} })
	w.start("api.test:" + port)
	env, ca := w.session.Env(), w.session.CA()
	for _, want := range []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests} {
		assert.Equal(t, want, w.get(https, "api.test:"+port).status)
		last := w.session
		last.Close()
		w.job.Follows = last
		w.start()
		assert.Empty(t, last.Env())
		assert.Equal(t, env, w.session.Env())
		assert.Equal(t, ca, w.session.CA())
	}
}

func TestShortSecretIsMaskedInTheBasicTokenMadeForIt(t *testing.T) {
	w, seen := newWorld(t), make(chan string, 1)
	port := w.web(https, func(rw http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Get("Authorization")
		showAuthorization(rw, r)
	})
	w.grant(port, func(g *gateway.Grant) { g.Secret, g.AnyHeader = "pin42", true })
	w.start("api.test:" + port)
	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for user := range 20 {
		got := w.get(https, "api.test:"+port, "Authorization", basic(fmt.Sprint(user, ":", w.session.Env()["KEY"])))
		assert.Equal(t, basic(fmt.Sprint(user, ":pin42")), receive(t, seen))
		assert.Regexp(t, `^Basic \*+$`, got.body)
	}
}

func TestAPushIsRefusedWithoutAnyGrant(t *testing.T) {
	for refuse, want := range map[bool]events.NetworkReason{true: events.NetPush, false: ""} {
		w := newWorld(t)
		port := w.web(https, hello)
		w.job.RefusePush = refuse
		w.start("api.test:" + port)
		repo := "api.test:" + port + "/shop.git"
		for _, push := range [][]string{
			{"GET", "/info/refs?service=git-receive-pack"}, {"GET", "/info/refs?a=%zz&service=git-receive%2Dpack"},
			{"POST", "/git-receive-pack"}, {"POST", "/x/../%67it-receive-pack/"}, {"POST", "/x", "X-Original-URL", "/git-receive-pack"},
		} {
			assert.Equal(t, want, w.do(https, push[0], repo+push[1], push[2:]...).denied(), push)
		}
		for _, other := range [][2]string{
			{"GET", "/info/refs?service=git-upload-pack"}, {"POST", "/git-upload-pack"}, {"GET", "/docs/git-receive-pack"}, {"POST", "/v1/chat"},
		} {
			assert.Equal(t, "hello", w.do(https, other[0], repo+other[1]).body, other)
		}
	}
}
