package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/triplane-run/triplane/pkg/events"
)

// Executors lists the executors that are running, and those that are drained but not running.
func (c *Client) Executors(ctx context.Context) ([]events.Executor, error) {
	return get[[]events.Executor](ctx, c, "/v1/executors")
}

// Drain keeps new jobs from an executor until Resume, also if it restarts. Only the operator may.
func (c *Client) Drain(ctx context.Context, executor string, how events.Drain) (events.Executor, error) {
	body, err := json.Marshal(how)
	if err != nil {
		return events.Executor{}, err
	}
	return decode[events.Executor](c.fetch(ctx, http.MethodPost, executorPath(executor)+"/drain", body))
}

// Resume lets a drained executor take jobs again. Only the operator may.
func (c *Client) Resume(ctx context.Context, executor string) (events.Executor, error) {
	return decode[events.Executor](c.fetch(ctx, http.MethodPost, executorPath(executor)+"/resume", nil))
}

func executorPath(name string) string { return "/v1/executors/" + url.PathEscape(cmp.Or(name, "-")) }
