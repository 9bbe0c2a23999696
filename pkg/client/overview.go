package client

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Reviews lists the jobs that the caller may approve or resolve now, the longest to wait first. A limit of 0 is 50.
func (c *Client) Reviews(ctx context.Context, limit int) ([]events.Status, error) {
	return get[[]events.Status](ctx, c, "/v1/reviews?limit="+strconv.Itoa(cmp.Or(limit, defaultLimit)))
}

// Overview counts the tenant's live jobs, and those that ended within a window of a minute to a day.
func (c *Client) Overview(ctx context.Context, window time.Duration) (events.Overview, error) {
	return get[events.Overview](ctx, c, "/v1/overview?window="+url.QueryEscape(window.String()))
}

// Changes yields the status of each of the tenant's jobs that changes from now on, until ctx ends. The first has no
// status, and says that the stream has begun: a list that is taken after it misses nothing. A slow reader skips to a
// job's latest. After a cut it goes on where it was. An error is the last thing yielded.
func (c *Client) Changes(ctx context.Context) iter.Seq2[events.StatusChange, error] {
	return func(yield func(events.StatusChange, error) bool) {
		after := ""
		err := c.persist(ctx, func(progress func()) error {
			stream, err := c.open(ctx, http.MethodGet, "/v1/changes?follow=true"+after, "", nil)
			if err != nil {
				return err
			}
			defer stream.Close()
			for lines := json.NewDecoder(stream); ; progress() {
				var change events.StatusChange
				if err := lines.Decode(&change); err != nil {
					return err
				}
				if (after == "" || change.Status != nil) && !yield(change, nil) {
					return nil
				}
				after = "&after=" + strconv.FormatUint(change.Sequence, 10)
			}
		})
		if err != nil {
			yield(events.StatusChange{}, err)
		}
	}
}
