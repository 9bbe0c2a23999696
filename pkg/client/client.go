// Package client submits jobs to Triplane and follows them, over intake's HTTP API.
//
// A refusal is an *events.Error. A call whose connection breaks, or that finds the server briefly
// unavailable, is made again: each carries an id that makes that harmless.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Client talks to one deployment. It is safe for concurrent use.
type Client struct {
	// Server is the deployment's URL.
	Server string
	Token  string
	// HTTP is http.DefaultClient by default. It should have no timeout, since logs stream for as long as a job runs.
	HTTP *http.Client
	// Patience is how long a call keeps trying while the server is away. The default is 30 seconds.
	Patience time.Duration
}

// Permanent marks an error of the HTTP transport that trying again would not mend.
func Permanent(err error) error { return permanent{err} }

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// open sends one request, and returns the body of a good answer.
func (c *Client) open(ctx context.Context, method, path, requestID string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.Server, "/")+path, body)
	if err != nil {
		return nil, Permanent(err)
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if requestID != "" {
		request.Header.Set(events.RequestIDHeader, requestID)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal events.Error
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) == nil && refusal.Code != "" {
		return nil, &refusal
	}
	err = fmt.Errorf("%s answered %s, and not as Triplane would", c.Server, response.Status)
	if response.StatusCode < http.StatusInternalServerError {
		err = Permanent(err)
	}
	return nil, err
}

// persist calls try until it succeeds, is refused, or has failed for too long. A try that makes progress
// says so, which renews the patience.
func (c *Client) persist(ctx context.Context, try func(progress func()) error) error {
	var failingSince time.Time
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try(func() { failingSince = time.Time{} })
		if p, ok := errors.AsType[permanent](err); ok {
			return p.error
		}
		if refusal, ok := errors.AsType[*events.Error](err); err == nil || ok && refusal.Code != events.Unavailable {
			return err
		}
		if failingSince = cmp.Or(failingSince, time.Now()); time.Since(failingSince) > cmp.Or(c.Patience, 30*time.Second) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// fetch returns the whole answer to a request.
func (c *Client) fetch(ctx context.Context, method, path string, body []byte) (answer []byte, err error) {
	id := events.NewID()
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

// post sends a request about a job, and returns its status after it.
func post[T any](ctx context.Context, c *Client, path string, body T) (events.Status, error) {
	text, err := json.Marshal(body)
	if err != nil {
		return events.Status{}, err
	}
	return decode[events.Status](c.fetch(ctx, http.MethodPost, path, text))
}

func decode[T any](text []byte, err error) (T, error) {
	var answer T
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

func jobPath(id string, parts ...string) string {
	path := "/v1/jobs/" + url.PathEscape(cmp.Or(id, "-"))
	for _, part := range parts {
		path += "/" + url.PathEscape(part)
	}
	return path
}
