package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"

	"github.com/triplane-run/triplane/pkg/events"
)

// Status returns a job's status.
func (c *Client) Status(ctx context.Context, id string) (events.Status, error) {
	return get[events.Status](ctx, c, jobPath(id))
}

// History returns a job's log.
func (c *Client) History(ctx context.Context, id string) ([]events.Entry, error) {
	return get[[]events.Entry](ctx, c, jobPath(id, "events"))
}

// Events yields the entries of a job's log after a revision, each once and in order, until the job is
// final. After a cut it goes on where it was. An error is the last thing yielded.
func (c *Client) Events(ctx context.Context, id string, after int) iter.Seq2[events.Entry, error] {
	return func(yield func(events.Entry, error) bool) {
		seen := after
		err := c.persist(ctx, func(progress func()) error {
			response, err := c.send(ctx, http.MethodGet, jobPath(id, "events")+"?follow=true&after="+strconv.Itoa(seen), "", nil)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			for lines := json.NewDecoder(response.Body); ; {
				var entry events.Entry
				if err := lines.Decode(&entry); err != nil {
					if wasCut(response, err) {
						progress() // a job may be quiet from one cut to the next
					}
					return c.explainEnd(ctx, id, seen, err)
				}
				switch {
				case entry.Revision <= seen:
					return c.foreignStream()
				case !yield(entry, nil) || entry.Position.Phase == events.PhaseDone:
					return nil
				}
				seen = entry.Revision
				progress()
			}
		})
		if err != nil {
			yield(events.Entry{}, err)
		}
	}
}

// wasCut tells a stream of JSON lines that broke off from an answer that never was one.
func wasCut(response *http.Response, cause error) bool {
	_, garbled := errors.AsType[*json.SyntaxError](cause)
	return !garbled && holds(response, "application/x-ndjson")
}

func (c *Client) foreignStream() error {
	return Permanent(fmt.Errorf("%s answered, and not as Triplane would", c.Server))
}

// explainEnd returns nil if a job's log has nothing after a revision. A proxy may pass a cut on as an end.
func (c *Client) explainEnd(ctx context.Context, id string, revision int, cause error) error {
	if _, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
		return Permanent(fmt.Errorf("%s cannot follow a job's log: upgrade it", c.Server))
	}
	if !errors.Is(cause, io.EOF) {
		return cause
	}
	status, err := c.Status(ctx, id)
	if err == nil && (!status.State.Final() || status.Revision > revision) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Watch yields a job's status now and as it changes, until it is final. Changes in quick succession may
// come as one. An error is the last thing yielded.
func (c *Client) Watch(ctx context.Context, id string) iter.Seq2[events.Status, error] {
	return func(yield func(events.Status, error) bool) {
		seen := 0
		err := c.persist(ctx, func(progress func()) error {
			stream, err := c.open(ctx, http.MethodGet, jobPath(id, "watch"), "", nil)
			if err != nil {
				return err
			}
			defer stream.Close()
			for lines := json.NewDecoder(stream); ; {
				var status events.Status
				if err := lines.Decode(&status); err != nil {
					return err
				}
				if status.Revision == 0 {
					return c.foreignStream()
				}
				progress()
				if status.Revision > seen && (!yield(status, nil) || status.State.Final()) {
					return nil
				}
				seen = max(seen, status.Revision)
			}
		})
		if err != nil {
			yield(events.Status{}, err)
		}
	}
}

// Wait returns a job's status once it is final, or waits for a person.
func (c *Client) Wait(ctx context.Context, id string) (status events.Status, err error) {
	return c.until(ctx, id, events.Status.Settled)
}

// until returns a job's status once it meets a condition, or is settled.
func (c *Client) until(ctx context.Context, id string, condition func(events.Status) bool) (status events.Status, err error) {
	for status, err = range c.Watch(ctx, id) {
		if err != nil || status.Settled() || condition(status) {
			break
		}
	}
	return status, err
}

// Choices lists what the caller could ask of a job just now.
func (c *Client) Choices(ctx context.Context, id string) ([]events.Choice, error) {
	return get[[]events.Choice](ctx, c, jobPath(id, "choices"))
}

// Cancel stops a job. It returns once that is stored; the job is final a moment later, with its receipt.
func (c *Client) Cancel(ctx context.Context, id string, cancel events.Cancel) (events.Status, error) {
	return post(ctx, c, jobPath(id, "cancel"), cancel)
}

// Approve lets a waiting job go on, if the review's digest is still that of its latest evidence.
func (c *Client) Approve(ctx context.Context, id string, review events.Review) (events.Status, error) {
	return post(ctx, c, jobPath(id, "approve"), review)
}

// Reject ends a job that waits for a review.
func (c *Client) Reject(ctx context.Context, id string, review events.Review) (events.Status, error) {
	return post(ctx, c, jobPath(id, "reject"), review)
}

// Rerun runs one check again. New evidence is sealed, which voids earlier approvals.
func (c *Client) Rerun(ctx context.Context, id string, rerun events.Rerun) (events.Status, error) {
	return post(ctx, c, jobPath(id, "rerun"), rerun)
}

// Signal ends a wait_for step, now or when the job gets there.
func (c *Client) Signal(ctx context.Context, id string, signal events.Signal) (events.Status, error) {
	return post(ctx, c, jobPath(id, "signal"), signal)
}

// Resolve settles an action whose outcome is unknown.
func (c *Client) Resolve(ctx context.Context, id string, resolution events.Resolution) (events.Status, error) {
	return post(ctx, c, jobPath(id, "resolve"), resolution)
}
