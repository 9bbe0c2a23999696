package gateway

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/triplane-run/triplane/pkg/events"
)

// outgoingHeader returns the guest's headers, less those that are about its own connection.
func (x *exchange) outgoingHeader() http.Header {
	header := x.in.Header.Clone()
	dropHopByHop(header)
	if httpguts.HeaderValuesContainsToken(x.in.Header["Te"], "trailers") {
		header.Set("Te", "trailers")
	}
	if to := x.upgrade(); to != "" {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", to)
	}
	if header["User-Agent"] == nil {
		header.Set("User-Agent", "") // This keeps net/http from adding its own.
	}
	return header
}

func dropHopByHop(h http.Header) {
	for name := range strings.SplitSeq(strings.Join(h["Connection"], ","), ",") {
		h.Del(strings.TrimSpace(name))
	}
	for _, name := range [...]string{
		"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings",
	} {
		delete(h, name)
	}
}

func (x *exchange) forward(header http.Header) {
	body := &requestBody{from: x.in.Body}
	out, transport := x.outgoing(header, body)
	// A server may answer while the guest is still sending. HTTP/2 needs no telling.
	_ = http.NewResponseController(x.w).EnableFullDuplex()

	response, err := x.roundTrip(transport, out)
	if err != nil {
		x.fail(err)
		return
	}
	defer response.Body.Close()
	if transport == x.up.proxy && response.StatusCode >= http.StatusBadRequest {
		if response.StatusCode == http.StatusProxyAuthRequired {
			x.fail(proxyRefusal(response.StatusCode))
			return
		}
		x.guard = x.link.gateway.proxy.guard
	}
	content, readable := x.guard.Open(response)
	switch {
	case !readable:
		x.refuse(events.NetUnreadableResponse)
	case response.StatusCode == http.StatusSwitchingProtocols:
		x.switchProtocols(header.Get("Upgrade"), response)
	default:
		x.sendHeader(response, out.Body != nil && !body.ended.Load())
		x.sendBody(response, content)
	}
}

func (x *exchange) outgoing(header http.Header, body *requestBody) (*http.Request, *http.Transport) {
	l, in := x.link, x.in
	out := &http.Request{
		Method: in.Method, Host: cmp.Or(in.Host, l.hostPort()), Header: header, ContentLength: in.ContentLength,
		ProtoMajor: 1, ProtoMinor: 1, // Without these, the transport does not wait for a 100.
		// The server fills this same map when the body ends.
		Trailer: in.Trailer,
		// An opaque URL is sent as it stands.
		URL: &url.URL{Scheme: l.scheme(), Host: l.hostPort(), Opaque: x.path, RawQuery: x.query, ForceQuery: x.target != x.path},
	}
	if in.ContentLength != 0 {
		out.Body = body
	}
	if strings.HasPrefix(x.path, "//") { // Unless it begins so, when it would be sent as a host.
		out.URL.Opaque, out.URL.Path, out.URL.RawPath = "", in.URL.Path, x.path
	}

	// A request goes by tunnel if the proxy might answer it by quoting it, or it may hold a credential.
	r, asksProxy := l.route.Load(), x.target == "*" || strings.EqualFold(in.Method, http.MethodTrace)
	switch {
	case header["Upgrade"] != nil:
		return out, x.up.upgrades
	case r.proxied && r.byName && !l.secure && in.ProtoMajor == 1 && !asksProxy && x.guard == nil:
		out.URL.Opaque = "//" + strings.TrimSuffix(l.hostPort(), ":80") + x.path
		maps.Copy(header, l.gateway.proxy.header)
		return out, x.up.proxy
	}
	return out, x.up.usual
}

// roundTrip passes on the interim responses that come before the final one.
func (x *exchange) roundTrip(transport *http.Transport, out *http.Request) (*http.Response, error) {
	var mu sync.Mutex
	over := false
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, interim textproto.MIMEHeader) error {
		mu.Lock()
		defer mu.Unlock()
		// The guest gets its 100 from net/http, when the server's lets the body be read.
		if !over && status != http.StatusContinue {
			x.guard.Header(http.Header(interim))
			maps.Copy(x.w.Header(), interim)
			x.w.WriteHeader(status)
			clear(x.w.Header())
		}
		return nil
	}}
	return transport.RoundTrip(out.WithContext(httptrace.WithClientTrace(x.in.Context(), trace)))
}

func (x *exchange) sendHeader(response *http.Response, stillSending bool) {
	dropHopByHop(response.Header)
	x.guard.Header(response.Header)
	h := x.w.Header()
	h["Content-Type"], h["Date"] = nil, nil // Otherwise net/http makes them up.
	maps.Copy(h, response.Header)

	announced := response.Trailer.Clone()
	x.guard.Header(announced)
	for name := range announced {
		h.Add("Trailer", name)
	}
	if x.in.ProtoMajor == 1 && len(announced) > 0 {
		h.Del("Content-Length") // Only a chunked body can have trailers.
	}
	if x.in.ProtoMajor == 1 && stillSending {
		h.Set("Connection", "close") // Nobody may read the rest, so nothing can follow it.
	}
	x.w.WriteHeader(response.StatusCode)
}

func (x *exchange) sendBody(response *http.Response, content io.Reader) {
	guest := flushing{x.w}
	if response.ContentLength < 0 {
		_, _ = guest.Write(nil) // A stream's first event may be long in coming.
	}
	masked := x.guard.Body(guest)
	if copyBody(masked, content) != nil || masked.Close() != nil {
		panic(http.ErrAbortHandler) // A body that was cut short must not look whole.
	}

	x.guard.Header(response.Trailer)
	if len(response.Trailer) > 0 {
		_, _ = guest.Write(nil)
	}
	for name, values := range response.Trailer {
		delete(x.w.Header(), name) // A header of the same name would be sent again as a trailer.
		x.w.Header()[http.TrailerPrefix+name] = values
	}
}

// flushing sends each write at once.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (n int, err error) {
	if len(p) > 0 {
		if n, err = f.w.Write(p); err != nil {
			return n, err
		}
	}
	return n, http.NewResponseController(f.w).Flush()
}

// requestBody notes whether the guest's body was read to its end, and leaves closing it to net/http.
type requestBody struct {
	from  io.Reader
	ended atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.ended.Load() {
		return 0, io.EOF
	}
	n, err := b.from.Read(p)
	b.ended.Store(errors.Is(err, io.EOF))
	return n, err
}

func (b *requestBody) Close() error { return nil }
