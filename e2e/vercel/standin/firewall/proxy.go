package firewall

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// Identity is what a forwarded request's token says of its sandbox.
type Identity struct {
	Team    string `json:"team_id"`
	Project string `json:"project_id"`
	Session string `json:"sandbox_id"`
	Sandbox string `json:"sandbox_name"`
}

// open ends the guest's TLS, and applies the rules to each request.
func (f *Firewall) open(g *guest, name string, port uint16, rules []Rule) error {
	cert, err := f.authority.Issue(name)
	if err != nil {
		return err
	}
	listener := &single{conns: make(chan net.Conn, 1), addr: g.LocalAddr()}
	listener.conns <- &closing{Conn: g, listener: listener}
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{*cert}}, ErrorLog: quiet,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var rule Rule // a request that matches none goes through as it is
			if i := slices.IndexFunc(rules, func(rule Rule) bool { return rule.Match.holds(r) }); i >= 0 {
				rule = rules[i]
			}
			f.apply(w, r, rule, name, strconv.Itoa(int(port)))
		}),
	}
	_ = server.ServeTLS(listener, "", "") // it ends with the connection
	return nil
}

func (f *Firewall) apply(w http.ResponseWriter, r *http.Request, rule Rule, name, port string) {
	// An answer that overtakes an HTTP/2 request's body resets the stream, which curl takes for a failure.
	if r.ContentLength > 0 {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the guest has gone
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	if answer := rule.Response; answer != nil {
		answer.write(w)
		return
	}
	proxy := httputil.ReverseProxy{Transport: f.internet.transport, ErrorLog: quiet, FlushInterval: -1, Rewrite: func(p *httputil.ProxyRequest) {
		// The SNI chooses the server. The guest's Host goes along unchecked.
		p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "https", net.JoinHostPort(name, port), r.URL.RawQuery
		for header, value := range rule.headers() {
			if p.Out.Header.Set(header, value); http.CanonicalHeaderKey(header) == "Host" {
				p.Out.Host = value
			}
		}
		if rule.ForwardURL == "" {
			return
		}
		target, _ := url.Parse(rule.ForwardURL) // checked with the policy
		p.SetURL(target)
		for header, value := range map[string]string{"host": name, "scheme": "https", "port": port, "path": r.URL.RequestURI()} {
			p.Out.Header.Set("vercel-forwarded-"+header, value)
		}
		p.Out.Header.Set("vercel-sandbox-oidc-token", f.token(rule.ForwardURL))
	}}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	proxy.ServeHTTP(w, r)
}

func (r *Response) write(w http.ResponseWriter) {
	for name, value := range r.Headers {
		w.Header().Set(name, value)
	}
	if r.ContentType != "" {
		w.Header().Set("Content-Type", r.ContentType)
	}
	w.WriteHeader(r.StatusCode)
	if r.Body != nil {
		_, _ = io.WriteString(w, *r.Body) // the guest has gone
	}
}

// token returns a JWT for a forwarded request, or nothing if there is no key to sign with.
func (f *Firewall) token(audience string) string {
	key, err := f.internet.signer()
	if err != nil {
		return ""
	}
	claims, _ := json.Marshal(struct { // strings and a number
		Identity
		Audience string `json:"aud"`
		Expires  int64  `json:"exp"`
	}{f.identity, audience, time.Now().Add(time.Hour).Unix()})
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:]) // without one, no receiver takes the token
	return signed + "." + encode(signature)
}

// single is a listener with one connection. It ends when that does.
type single struct {
	conns chan net.Conn
	addr  net.Addr
}

func (s *single) Accept() (net.Conn, error) {
	if conn := <-s.conns; conn != nil {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (s *single) Close() error   { return nil }
func (s *single) Addr() net.Addr { return s.addr }

type closing struct {
	net.Conn
	listener *single
}

func (c *closing) Close() error {
	select {
	case c.listener.conns <- nil:
	default: // closed before
	}
	return c.Conn.Close()
}
