package gateway_test

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"

	"github.com/triplane-run/triplane/pkg/events"
)

// eachPair runs a test for every client that can be brought together with a server.
func eachPair(t *testing.T, test func(t *testing.T, client, server flavour)) {
	for name, pair := range map[string][2]flavour{
		"plain": {plain, plain}, "h2c": {h2c, h2c},
		"1 to 1": {https, https}, "1 to 2": {{tls: true, announced: true}, httpsOnH2}, "2 to 1": {httpsOnH2, https}, "2 to 2": {httpsOnH2, httpsOnH2},
	} {
		t.Run(name, func(t *testing.T) { test(t, pair[0], pair[1]) })
	}
}

func TestForwardsFaithfully(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server flavour) {
		w := newWorld(t)
		seen := make(chan *http.Request, 1)
		port := w.web(server, func(rw http.ResponseWriter, r *http.Request) {
			seen <- r
			rw.Header()["Date"], rw.Header()["Content-Type"] = nil, nil
			rw.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
			rw.Header().Set("Content-Length", "6")
			rw.WriteHeader(http.StatusCreated)
			_, _ = io.Copy(rw, r.Body)
		})
		w.start("api.test:" + port)
		const target = "//a/../%7Eb%2Fc?x=1;y=%zz"
		got := w.send(w.client(client), w.request(http.MethodPut, client.url("api.test:"+port+target), strings.NewReader("<html>"),
			"User-Agent", "", "X-Forwarded-For", "mine", "Proxy-Authorization", "dropped"))
		assert.Equal(t, reply{status: 201, body: "<html>", header: http.Header{"Set-Cookie": {"a=1", "b=2"}, "Content-Length": {"6"}}}, got)
		r := receive(t, seen)
		assert.Equal(t, target, r.RequestURI)
		assert.Equal(t, "api.test:"+port, r.Host)
		assert.Equal(t, server.h2, r.ProtoMajor == 2)
		assert.Equal(t, http.Header{"X-Forwarded-For": {"mine"}, "Content-Length": {"6"}}, r.Header)

		head := w.do(client, http.MethodHead, "api.test:"+port)
		assert.Equal(t, "6", head.header.Get("Content-Length"))
	})
}

// This is the shape of a gRPC stream: messages both ways at once, then a status in trailers that were not announced.
func TestDuplexStreamWithTrailers(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server flavour) {
		w := newWorld(t)
		port := w.web(server, func(rw http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(rw)
			_ = control.EnableFullDuplex()
			rw.Header().Set("Saw-Te", r.Header.Get("Te"))
			_ = control.Flush()
			for message := make([]byte, 4); ; _ = control.Flush() {
				if _, err := io.ReadFull(r.Body, message); err != nil {
					break
				}
				_, _ = rw.Write(message)
			}
			rw.Header().Set(http.TrailerPrefix+"Grpc-Status", r.Trailer.Get("Checksum"))
		})
		w.start("api.test:" + port)
		body, send := io.Pipe()
		r := w.request(http.MethodPost, client.url("api.test:"+port), body, "Te", "trailers")
		r.Trailer = http.Header{"Checksum": {"7"}}
		response, err := w.client(client).Do(r)
		require.NoError(t, err)
		for _, message := range []string{"ping", "pong"} {
			w.write(send, message)
			w.expect(response.Body, message)
		}
		require.NoError(t, send.Close())
		got := w.read(response, nil)
		assert.Equal(t, "trailers", got.header.Get("Saw-Te"))
		assert.Equal(t, http.Header{"Grpc-Status": {"7"}}, got.trailer)
	})
}

// feed serves an event stream of whatever the test sends it.
func feed(events <-chan string) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		for rw.Header().Set("Content-Type", "text/event-stream"); http.NewResponseController(rw).Flush() == nil; {
			select {
			case event := <-events:
				_, _ = io.WriteString(rw, event)
			case <-r.Context().Done():
				return
			}
		}
	}
}

func (w *world) subscribe(f flavour, hostAndPath string) io.Reader {
	response, err := w.client(f).Get(f.url(hostAndPath))
	require.NoError(w, err)
	w.Cleanup(func() { _ = response.Body.Close() })
	require.Equal(w, http.StatusOK, response.StatusCode)
	return response.Body
}

func TestEachEventArrivesBeforeTheNext(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server flavour) {
		w, next := newWorld(t), make(chan string, 1)
		port := w.web(server, feed(next))
		w.start("api.test:" + port)
		stream := w.subscribe(client, "api.test:"+port)
		for _, event := range []string{"data: 1\n\n", "data: 2\n\n"} {
			next <- event
			w.expect(stream, event)
		}
	})
}

func (w *world) websocket(f flavour, port string) *websocket.Conn {
	var conn net.Conn = w.dial("api.test:" + port)
	if f.tls {
		conn = tls.Client(conn, trusting(w.session.CA(), "api.test"))
	}
	config, err := websocket.NewConfig("ws://api.test:"+port+"/v1/live", "http://api.test")
	require.NoError(w, err)
	ws, err := websocket.NewClient(config, conn)
	require.NoError(w, err)
	return ws
}

func TestWebSocket(t *testing.T) {
	for _, f := range []flavour{plain, https} {
		w := newWorld(t)
		port := w.web(f, websocket.Handler(func(ws *websocket.Conn) { echo(ws) }).ServeHTTP)
		w.start("api.test:" + port)
		ws := w.websocket(f, port)
		for _, message := range []string{"one", "two"} {
			w.write(ws, message)
			w.expect(ws, message)
		}
	}
}

func TestOtherUpgradesPassOnAnOpenPort(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, func(rw http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(rw).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
		echo(conn)
	})
	w.start("api.test:" + port)
	conn := w.dial("api.test:" + port)
	require.Equal(t, 101, w.raw(conn, "POST / HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n").status)
	w.write(conn, "bytes")
	w.expect(conn, "bytes")
	assert.Equal(t, http.StatusBadGateway, w.get(plain, "api.test:"+port).status, "a switch that nobody asked for")
}

func TestInterimResponses(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, func(rw http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/refuse":
			rw.WriteHeader(http.StatusUnauthorized)
		case "/hint":
			rw.Header().Set("Link", "</a.css>")
			rw.WriteHeader(http.StatusEarlyHints)
		default:
			body, _ := io.ReadAll(r.Body)
			_, _ = rw.Write(body)
		}
	})
	w.start("api.test:" + port)
	const rest = " HTTP/1.1\r\nHost: api.test\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
	assert.Equal(t, http.StatusUnauthorized, w.raw(w.dial("api.test:"+port), "PUT /refuse"+rest).status)
	conn := w.dial("api.test:" + port)
	require.Equal(t, http.StatusContinue, w.raw(conn, "PUT /accept"+rest).status)
	assert.Equal(t, "body", w.raw(conn, "body").body)

	_, interim := w.withInterim(plain, "api.test:"+port+"/hint")
	assert.Equal(t, "</a.css>", interim.Get("Link"))
}

func (w *world) withInterim(f flavour, hostAndPath string) (got reply, interim http.Header) {
	r := w.request(http.MethodGet, f.url(hostAndPath), nil)
	trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
		interim = http.Header(h)
		return nil
	}}
	got = w.send(w.client(f), r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
	return got, interim
}

func TestACutBodyDoesNotLookWhole(t *testing.T) {
	w := newWorld(t)
	port := w.web(plain, func(rw http.ResponseWriter, r *http.Request) {
		hello(rw, r)
		_ = http.NewResponseController(rw).Flush()
		panic(http.ErrAbortHandler)
	})
	w.start("api.test:" + port)
	_, err := io.ReadAll(w.subscribe(plain, "api.test:"+port))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func digest(r io.Reader) string {
	sum := sha256.New()
	n, err := io.Copy(sum, r)
	return fmt.Sprintf("%d %x %v", n, sum.Sum(nil), err)
}

func TestLargeBodiesKeepHashAndLengthInFlatMemory(t *testing.T) {
	const download, upload = 150 << 20, 8 << 20
	w := newWorld(t)
	port := w.web(https, func(rw http.ResponseWriter, r *http.Request) {
		switch r.ContentLength {
		case 0:
			rw.Header().Set("Content-Length", fmt.Sprint(download))
			_, _ = io.Copy(rw, noise(download))
		case upload:
			_, _ = io.WriteString(rw, digest(r.Body))
		default:
			rw.WriteHeader(http.StatusLengthRequired)
		}
	})
	w.start("api.test:" + port)
	r := w.request(http.MethodPut, "https://api.test:"+port, noise(upload))
	r.ContentLength = upload
	assert.Equal(t, digest(noise(upload)), w.send(w.client(httpsOnH2), r).body)

	var heap heapProbe
	heap.sample()
	body := w.subscribe(https, "api.test:"+port)
	got := digest(io.MultiReader(io.LimitReader(body, download/3), &heap, io.LimitReader(body, download/3), &heap, body))
	assert.Equal(t, digest(noise(download)), got)
	assert.Less(t, slices.Max(heap)-heap[0], uint64(download/10))
}

// heapProbe is an empty reader that notes the size of the live heap when it is read.
type heapProbe []uint64

func (h *heapProbe) sample() {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	*h = append(*h, stats.HeapAlloc)
}

func (h *heapProbe) Read([]byte) (int, error) {
	h.sample()
	return 0, io.EOF
}

func TestUpstreamFailures(t *testing.T) {
	w := newWorld(t)
	// One that hung up before the guest had spoken would have that passed on, as any other protocol's would.
	silent := w.tcp(func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) })
	untrusted := w.web(https, w.unreachable)
	w.options.ExtraCAFile = ""
	w.start("api.test:"+untrusted, "api.test:"+silent)

	got := w.get(https, "api.test:"+untrusted)
	assert.Equal(t, http.StatusBadGateway, got.status)
	assert.Equal(t, events.NetUpstreamCertificate, got.denied())
	assert.Contains(t, w.get(plain, "api.test:"+silent).body, "could not reach api.test")
}

func TestCertificateForAnotherNameIsRefused(t *testing.T) {
	w := newWorld(t)
	cert, err := w.companyCA.Issue("other.test")
	require.NoError(t, err)
	port := w.tcp(func(conn net.Conn) { echo(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*cert}})) })
	w.start("api.test:" + port)
	assert.Equal(t, events.NetUpstreamCertificate, w.get(https, "api.test:"+port).denied())
}
