package s3

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/roots"
)

const (
	// stall is how long a connection may carry nothing. A large file takes as long as it takes.
	stall = 15 * time.Second
	// longStall is for a server that joins or copies a large file, and says nothing meanwhile.
	longStall = 5 * time.Minute
)

func newTransport(at config.S3, stall time.Duration) (*http.Transport, error) {
	trust, err := roots.TLS(at.CAFile)
	if err != nil {
		return nil, errors.New(err.Error()) // a missing authority is no lost file
	}
	dialer := net.Dialer{Timeout: 5 * time.Second}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableCompression: true,
		MaxIdleConnsPerHost: 32, IdleConnTimeout: stall / 2,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatient{conn, stall}, nil
		},
	}, nil
}

// impatient moves both deadlines on with each call, as an answer is awaited while its request is still sent.
type impatient struct {
	net.Conn
	stall time.Duration
}

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall)) // fails only once closed, which Read reports
	return c.Conn.Read(p)
}

func (c impatient) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}

// gate makes calls to a server that is away fail at once, so that a lost region does not slow the work
// that can do without it. One probe at a time looks for its return.
type gate struct {
	endpoint string
	next     http.RoundTripper

	mu   sync.Mutex
	away error
	// probing ends with the present probe, or a moment after it began. It is nil between probes.
	probing context.Context
}

func (g *gate) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := g.pass(); err != nil {
		return nil, err
	}
	response, err := g.next.RoundTrip(r)
	if err != nil {
		g.mu.Lock()
		g.away = err
		g.mu.Unlock()
	}
	return response, err
}

func (g *gate) pass() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.away == nil {
		return nil
	}
	if g.probing == nil {
		var done func()
		g.probing, done = context.WithTimeout(context.Background(), time.Second)
		go g.probe(done)
	}
	probing := g.probing
	g.mu.Unlock()
	<-probing.Done()
	g.mu.Lock()
	if g.away != nil {
		return fmt.Errorf("the store is away: %w", g.away)
	}
	return nil
}

// probe takes any answer for a sign of life, so it needs no credential.
func (g *gate) probe(done func()) {
	defer done()
	request, err := http.NewRequest(http.MethodHead, g.endpoint, nil)
	if err == nil {
		var response *http.Response
		if response, err = g.next.RoundTrip(request); err == nil {
			response.Body.Close()
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.away, g.probing = err, nil
}
