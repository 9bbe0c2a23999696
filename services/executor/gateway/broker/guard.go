package broker

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/redact"
)

// Guard keeps secrets out of what a server sends back. It overwrites them, so lengths stay the same.
// A nil Guard changes nothing.
type Guard struct {
	masker *redact.Masker
	// folded holds the secrets in lower case, since the name of a header does not keep its case.
	folded []string
}

// NewGuard returns a guard for the secrets.
func NewGuard(secrets []redact.Secret) *Guard {
	g := &Guard{masker: redact.NewMasker(secrets)}
	for _, secret := range secrets {
		g.folded = append(g.folded, strings.ToLower(secret.Value))
	}
	return g
}

// Prepare changes a request so that its response comes whole and uncompressed: a secret cannot be
// recognised when it is fetched a few bytes at a time.
func (g *Guard) Prepare(request http.Header) {
	if g == nil {
		return
	}
	for _, name := range [...]string{"Range", "If-Range", "Request-Range", "Sec-Websocket-Extensions"} {
		delete(request, name)
	}
	for _, name := range [...]string{"Accept-Encoding", "Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		if request[name] != nil {
			request.Set(name, "identity")
		}
	}
}

// Header masks a response's headers or trailers in place.
func (g *Guard) Header(h http.Header) {
	if g == nil {
		return
	}
	for name, values := range h {
		if slices.ContainsFunc(g.folded, func(secret string) bool { return strings.Contains(strings.ToLower(name), secret) }) {
			delete(h, name)
		}
		for i, value := range values {
			values[i] = g.masker.String(value)
		}
	}
}

// Open returns the body in a form that can be checked, and corrects the response's headers to match.
// It returns false if there is no such form.
func (g *Guard) Open(response *http.Response) (io.Reader, bool) {
	if g == nil {
		return response.Body, true
	}
	h := response.Header
	coding := func(name string) string {
		return strings.TrimPrefix(strings.ToLower(strings.Join(h.Values(name), ",")), "identity")
	}
	if coding("Grpc-Encoding") != "" || coding("Connect-Content-Encoding") != "" || coding("Sec-Websocket-Extensions") != "" {
		return nil, false
	}
	if coding("Content-Encoding") == "" || response.ContentLength == 0 || response.Request.Method == http.MethodHead ||
		response.StatusCode == http.StatusNotModified {
		return response.Body, true
	}
	var body io.Reader
	var err error
	switch coding("Content-Encoding") {
	case "gzip", "x-gzip":
		body, err = gzip.NewReader(response.Body)
	case "deflate":
		body, err = zlib.NewReader(response.Body)
	default:
		return nil, false
	}
	h.Del("Content-Encoding")
	h.Del("Content-Length")
	response.ContentLength = -1
	return body, err == nil
}

// Body returns a writer that masks on the way to w. Close sends what is held back, and leaves w open.
func (g *Guard) Body(w io.Writer) io.WriteCloser {
	if g == nil {
		return unguarded{w}
	}
	return g.masker.Writer(w)
}

type unguarded struct{ io.Writer }

func (unguarded) Close() error { return nil }
