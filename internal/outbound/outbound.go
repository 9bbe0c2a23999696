// Package outbound is how a trusted service calls an address that the operator configured.
package outbound

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/roots"
)

// Client returns a client that sends each request exactly once: it follows no redirect, and reuses no
// connection, on which net/http would repeat a request that has an Idempotency-Key.
func Client(settings config.Gateway) (*http.Client, error) {
	trust, err := roots.TLS(settings.ExtraCAFile)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   trust,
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
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}
