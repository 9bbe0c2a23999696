//go:build tools && linux

package network

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/triplane-run/triplane/e2e/network/upstream"
)

func TestToolGRPCKeepsItsTrailers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	install(t, s.World, "grpcclient")
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(s.servers.TLS("grpc.test"))), grpc.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			_ = grpc.SetTrailer(ctx, metadata.Pairs("cost", "7")) // the client prints what it got
			return handle(ctx, request)
		}))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener, host := s.servers.Listen("grpc.test")
	go server.Serve(listener) //nolint:errcheck // It ends with the test.
	defer server.Stop()
	s.configure("")
	o := s.script(allow(host), "grpcclient "+host).prints("SERVING OK [7]", "UNKNOWN NotFound [7]", "SERVING OK")
	assert.Equal(t, "/grpc.health.v1.Health/Check", o.decisions()[0].Path)
}

func TestToolAnHTTP2ClientReachesAnHTTP1Server(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.servers.Start(upstream.Site{Name: "old.test", OnlyHTTP1: true, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Cost")
		fmt.Fprintln(w, r.Proto)
		w.Header().Set("Cost", "7")
	})})
	s.configure("")
	s.script(allow(old.Host), `curl -sS --http2 -D /tmp/head -w '%{http_version}\n' `+old.URL+`; grep -i -o 'cost: 7' /tmp/head`).prints("HTTP/1.1", "2", "cost: 7")
}

// A host with a credential has its responses searched, which must not hold them back either.
func eachGrant(t *testing.T, handler http.Handler, test func(site, *upstream.Server, string)) {
	t.Parallel()
	s := newSite(t)
	api := s.servers.HTTPS("api.test", handler)
	s.configure("credentials:\n" + s.credential("key", api.Host, "authority: {model: write}"))
	test(s, api, allow(api.Host))
	test(s, api, granted+allow(api.Host))
}

func TestToolWebSocketFramesPassBothWays(t *testing.T) {
	shout := websocket.Handler(func(conn *websocket.Conn) {
		for message := ""; websocket.Message.Receive(conn, &message) == nil; {
			assert.NoError(t, websocket.Message.Send(conn, strings.ToUpper(message)))
		}
	})
	eachGrant(t, shout, func(s site, api *upstream.Server, plane string) {
		s.script(plane, "client websocket wss://"+api.Host+" one two three").prints("ONE", "TWO", "THREE")
	})
}

func TestToolEachEventArrivesBeforeTheNextIsSent(t *testing.T) {
	routes, seen := http.NewServeMux(), make(chan struct{}, 1)
	routes.HandleFunc("/seen", func(w http.ResponseWriter, _ *http.Request) {
		seen <- struct{}{}
		fmt.Fprint(w, "seen")
	})
	routes.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range 3 {
			fmt.Fprintf(w, "data: event-%d\n\n", i)
			w.(http.Flusher).Flush()
			select {
			case <-seen:
			case <-r.Context().Done():
			}
		}
	})
	eachGrant(t, routes, func(s site, api *upstream.Server, plane string) {
		s.script(plane, "client events "+api.URL+"/events "+api.URL+"/seen").prints("event-0 200 seen", "event-1 200 seen", "event-2 200 seen")
	})
}

func TestToolLargeBodiesKeepTheirHashAndLength(t *testing.T) {
	const size = 150 << 20
	noise := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	digest := func(r io.Reader) string {
		sum := sha256.New()
		_, _ = io.Copy(sum, r) // a failure shows in the digest
		return hex.EncodeToString(sum.Sum(nil))
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, noise()) })
	routes.HandleFunc("PUT /", func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength < 0 {
			http.Error(w, "give a length", http.StatusLengthRequired)
			return
		}
		fmt.Fprintln(w, r.ContentLength, digest(r.Body))
	})
	eachGrant(t, routes, func(s site, api *upstream.Server, plane string) {
		want := digest(noise())
		stored := fmt.Sprint(size, " ", want)
		s.script(plane, "api="+api.URL+`
			curl -sS -o /dev/shm/big $api/; sha256sum </dev/shm/big
			curl -sS --http1.1 -T /dev/shm/big $api/; curl -sS --http2 -T /dev/shm/big $api/`).prints(want+"  -", stored, stored)
	})
}
