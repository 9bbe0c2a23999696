package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

// Executors lists the executors that are running, and those that are drained but not running.
func (c *Client) Executors(ctx context.Context) ([]events.Executor, error) {
	return get[[]events.Executor](ctx, c, "/v1/executors")
}

// Drain keeps new jobs from an executor until Resume, also if it restarts. Only the operator may.
func (c *Client) Drain(ctx context.Context, executor string, how events.Drain) (events.Executor, error) {
	return call[events.Executor](ctx, c, executorPath(executor)+"/drain", how)
}

// Resume lets a drained executor take jobs again. Only the operator may.
func (c *Client) Resume(ctx context.Context, executor string) (events.Executor, error) {
	return decode[events.Executor](c.fetch(ctx, http.MethodPost, executorPath(executor)+"/resume", nil))
}

func executorPath(name string) string { return "/v1/executors/" + segment(name) }

// DeadLetters returns the messages that no service could handle.
func (c *Client) DeadLetters(ctx context.Context) ([]events.DeadLetter, error) {
	return get[[]events.DeadLetter](ctx, c, "/v1/dead-letters")
}

// Replay delivers a dead letter again.
func (c *Client) Replay(ctx context.Context, letter uint64) error {
	_, err := c.fetch(ctx, http.MethodPost, fmt.Sprintf("/v1/dead-letters/%d/replay", letter), nil)
	return err
}
