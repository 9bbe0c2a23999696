// Package vercelapi is a client of the part of Vercel Sandbox's REST API that Triplane uses. A call is tried again
// after a 429, a 5xx or a lost answer. The API has no idempotency keys, so a call that must not happen twice first
// looks whether it has. Nothing here resumes a sandbox: calls go to one VM, and fail with ErrStopped once that has
// gone.
package vercelapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	mostTries = 8
	// mostTriesOfVM lasts a minute and a half or more. To give up on a VM is to run its command again.
	mostTriesOfVM = 27
	// longestPause is the longest Retry-After that is waited out. Vercel counts requests by the minute.
	longestPause = 90 * time.Second
	// answerTime bounds a call that is no stream. A boot or a snapshot is the slowest.
	answerTime  = 3 * time.Minute
	largestJSON = 16 << 20
)

// Client speaks for one project. It is safe for concurrent use.
type Client struct {
	// Pause is the wait before a second try, and doubles up to 16 times itself. Set it before the first call.
	Pause time.Duration

	account Account
	http    *http.Client
	// renewed is the token, once the account's first has been replaced.
	renewed *atomic.Pointer[string]
	tries   int
}

// New makes no request.
func New(account Account) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 32
	return &Client{Pause: 250 * time.Millisecond, account: account, renewed: new(atomic.Pointer[string]), tries: mostTries, http: &http.Client{
		Transport: transport,
		// A body may hold brokered secrets, which are for the configured address alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Account is whom the client speaks for.
func (c *Client) Account() Account { return c.account }

// Close drops idle connections. The client stays usable.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         []byte
	// secrets are in the body.
	secrets []string
}

func get(path string, query url.Values) request {
	return request{method: http.MethodGet, path: path, query: query}
}

func post[T any](path string, body T) request {
	text, _ := json.Marshal(body) // plain data
	return request{method: http.MethodPost, path: path, body: text}
}

// send makes one try. The caller closes the body of a success.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	token := *cmp.Or(c.renewed.Load(), &c.account.Token.Value)
	resp, err := c.sendAs(ctx, token, r)
	if errors.Is(err, ErrRefused) && c.account.Renew != nil {
		if fresh := c.account.Renew(); fresh != "" && fresh != token {
			c.renewed.Store(&fresh)
			return c.sendAs(ctx, fresh, r)
		}
	}
	return resp, err
}

func (c *Client) sendAs(ctx context.Context, token string, r request) (*http.Response, error) {
	query := url.Values{"teamId": {c.account.Team.Value}}
	maps.Copy(query, r.query)
	address := strings.TrimSuffix(cmp.Or(c.account.BaseURL, DefaultBaseURL), "/") + r.path + "?" + query.Encode()
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "User-Agent": {"triplane"}}
	maps.Copy(req.Header, r.header)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, lost{err}
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, c.refusal(resp, append([]string{token}, r.secrets...))
	}
	return resp, nil
}

// once makes one try of a call that answers with JSON.
func once[T any](ctx context.Context, c *Client, r request) (reply T, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	resp, err := c.send(ctx, r)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, largestJSON))
	if err == nil {
		err = json.Unmarshal(text, &reply)
	}
	if err != nil {
		return reply, lost{fmt.Errorf("read Vercel's answer to %s %s: %w", r.method, r.path, err)}
	}
	return reply, nil
}

// call is for requests that do no harm twice.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	return retry(ctx, c, func(bool) (T, error) { return once[T](ctx, c, r) })
}

// retry tells each try whether an earlier one may have taken effect.
func retry[T any](ctx context.Context, c *Client, try func(doubt bool) (T, error)) (T, error) {
	for failures, doubt := 1, false; ; failures++ {
		reply, err := try(doubt)
		if err == nil {
			return reply, nil
		}
		_, unknown := passing(err)
		doubt = doubt || unknown
		if err := c.backOff(ctx, failures, err); err != nil {
			return reply, err
		}
	}
}

// backOff waits for the next try, or returns the error with which to give up.
func (c *Client) backOff(ctx context.Context, failures int, cause error) error {
	pause := c.Pause << min(failures-1, 4)
	pause += rand.N(pause/2 + 1)
	if e, ok := errors.AsType[*Error](cause); ok {
		pause = max(pause, e.retryAfter)
	}
	switch again, _ := passing(cause); {
	case !again:
		return cause
	case pause > longestPause:
		return spent{fmt.Errorf("%w; it asks for a wait of %s", cause, pause.Round(time.Second))}
	case failures >= c.tries:
		return spent{fmt.Errorf("%w (tried %d times)", cause, failures)}
	}
	if err := sleep(ctx, pause); err != nil {
		return spent{fmt.Errorf("%w: %w", err, cause)}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}
