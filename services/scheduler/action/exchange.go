package action

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/triplane-run/triplane/internal/config"
)

// newClient returns a client that sends each request exactly once: it follows no redirect, and reuses no
// connection, on which net/http would repeat a request that has an Idempotency-Key.
func newClient(settings config.Gateway) (*http.Client, error) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		Proxy: func(r *http.Request) (*url.URL, error) {
			switch route := settings.Route(r.URL.String()); {
			case route.Direct:
				return nil, nil
			case route.Proxy != "":
				return url.Parse(route.Proxy)
			default:
				return http.ProxyFromEnvironment(r)
			}
		},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if host, port, err := net.SplitHostPort(address); err == nil && settings.Hosts[host].IP.IsValid() {
				address = net.JoinHostPort(settings.Hosts[host].IP.String(), port)
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	if settings.ExtraCAFile != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		extra, err := os.ReadFile(settings.ExtraCAFile)
		if err != nil {
			return nil, err
		}
		roots.AppendCertsFromPEM(extra)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}

// answer is how an exchange went. Without a status, err says why.
type answer struct {
	status int
	header http.Header
	body   []byte
	// err is also set if the body is not whole.
	err error
	// connected is false only if the request cannot have left.
	connected bool
}

func exchange(ctx context.Context, client *http.Client, request *http.Request, limit int64) answer {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request.Header.Set("User-Agent", "triplane")
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		return answer{err: err, connected: connected.Load()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if int64(len(body)) > limit {
		err = fmt.Errorf("it is larger than %d KiB", limit>>10)
	}
	return answer{status: response.StatusCode, header: response.Header, body: body, err: err, connected: true}
}

func (a answer) ok() bool { return a.status/100 == 2 }

func (a answer) String() string {
	if a.status == 0 {
		return a.err.Error()
	}
	text := fmt.Sprintf("the answer was %d %s", a.status, http.StatusText(a.status))
	if body := bytes.TrimSpace(a.body); !a.ok() && len(body) > 0 {
		text += fmt.Sprintf(": %s", body)
	}
	return text
}

// retryAt reads Retry-After, and waits no more than a day.
func (a answer) retryAt() time.Time {
	value := a.header.Get("Retry-After")
	at, _ := http.ParseTime(value)
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		at = time.Now().Add(time.Duration(seconds) * time.Second)
	}
	if latest := time.Now().Add(24 * time.Hour); at.After(latest) {
		return latest
	}
	return at
}
