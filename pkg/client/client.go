// Package client submits jobs to Triplane and follows them, over intake's HTTP API.
//
// A refusal is an *events.Error. A call whose connection breaks, or that finds the server briefly
// unavailable, is made again: each carries an id that makes that harmless. One that is rate limited waits
// for as long as the server says.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Client talks to one deployment. It is safe for concurrent use.
type Client struct {
	// Server is the deployment's URL.
	Server string
	// Token is an API token, an OIDC token or the operator's.
	Token string
	// Tenant chooses among the tenants of a caller who has several, as the operator does.
	Tenant string
	// HTTP is http.DefaultClient by default. It should have no timeout, since logs stream for as long as a job runs.
	HTTP *http.Client
	// Patience is how long a call keeps trying while the server is away or rate limits it. The default is 30 seconds,
	// and 3 while it is an image's registry that is away.
	Patience time.Duration
	// CacheDir, if it is set, is a folder in which Pack notes the commits that it has sent, so as not to send them again.
	CacheDir string
}

// open sends one request, and returns the body of a good answer.
func (c *Client) open(ctx context.Context, method, path, requestID string, body io.Reader) (io.ReadCloser, error) {
	response, err := c.send(ctx, method, path, requestID, body)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// send sends one request, and returns a good answer.
func (c *Client) send(ctx context.Context, method, path, requestID string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.Server, "/")+path, body)
	if err != nil {
		return nil, Permanent(err)
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if c.Tenant != "" {
		request.Header.Set(events.TenantHeader, c.Tenant)
	}
	if requestID != "" {
		request.Header.Set(events.RequestIDHeader, requestID)
	}
	if _, once := body.(*tap); once {
		request.Header.Set("Expect", "100-continue")
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return nil, Permanent(err)
	}
	if err != nil {
		return nil, err
	}
	// No route answers with a page, as a proxy that wants a login does.
	if response.StatusCode < http.StatusMultipleChoices && !holds(response, "text/html") {
		return response, nil
	}
	defer response.Body.Close()
	return nil, c.failure(response)
}

func holds(response *http.Response, mediaType string) bool {
	given, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return given == mediaType
}

// failure reads an answer that is not good. It may be that of a proxy in front of the server.
func (c *Client) failure(response *http.Response) error {
	var refusal events.Error
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) // anything else leaves it without a code
	foreign := fmt.Errorf("%s answered %s, and not as Triplane would", c.Server, response.Status)
	switch {
	case response.StatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32) // more would overflow a Duration
		return &events.Error{Code: events.RateLimited, Message: cmp.Or(refusal.Message, foreign.Error()), RetryAfter: int(max(seconds, 1))}
	case refusal.Code != "":
		return &refusal
	case response.StatusCode < http.StatusInternalServerError:
		return Permanent(foreign)
	default:
		return foreign
	}
}

// fetch returns the whole answer to a request.
func (c *Client) fetch(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	return c.fetchAs(ctx, method, path, events.NewID(), body)
}

// fetchAs is fetch with a given request id.
func (c *Client) fetchAs(ctx context.Context, method, path, id string, body []byte) (answer []byte, err error) {
	err = c.persist(ctx, func(func()) error {
		r, err := c.open(ctx, method, path, id, bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer r.Close()
		answer, err = io.ReadAll(r)
		return err
	})
	return answer, err
}

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return decode[T](c.fetch(ctx, http.MethodGet, path, nil))
}

func remove[T any](ctx context.Context, c *Client, path string) (T, error) {
	return decode[T](c.fetch(ctx, http.MethodDelete, path, nil))
}

// post sends a request about a job, and returns its status after it.
func post[T any](ctx context.Context, c *Client, path string, body T) (events.Status, error) {
	return call[events.Status](ctx, c, path, body)
}

// call posts one document, and returns another.
func call[Answer, Body any](ctx context.Context, c *Client, path string, body Body) (answer Answer, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	return decode[Answer](c.fetch(ctx, http.MethodPost, path, text))
}

func decode[T any](text []byte, err error) (T, error) {
	var answer T
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

// segment makes a name one part of a path. An empty one, or one of dots, would lead to another route.
func segment(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(cmp.Or(name, "-"))
}

func jobPath(id string, parts ...string) string {
	path := "/v1/jobs/" + segment(id)
	for _, part := range parts {
		path += "/" + segment(part)
	}
	return path
}
