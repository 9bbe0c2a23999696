package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/pkg/events"
)

// Filter chooses the jobs that meet all of its fields. The zero value chooses any.
type Filter struct {
	State events.State
	// Limit is the most jobs that List returns, and the size of a page. It is 50 by default.
	Limit      int
	WaitingFor events.WaitKind
	Name       string
	// Submitter is a caller, as a status names them in SubmittedBy.
	Submitter string
	Labels    Labels
	// A job's last change must be at or after Since, and before Until.
	Since, Until time.Time
	// Search has words that must each be part of the id, the name, the submitter or a label, in any case.
	Search string
	// Open chooses the jobs that have an open step, and are neither closed nor final. An earlier release's server ignores it.
	Open bool
}

// Labels are those that a job must all have. They are no slice, so that filters can be compared.
type Labels struct{ query string }

// Labelled takes labels that are each written key=value.
func Labelled(labels ...string) Labels {
	return Labels{url.Values{"label": slices.Sorted(slices.Values(labels))}.Encode()}
}

const defaultLimit = 50

func (f Filter) query(cursor string) string {
	query, _ := url.ParseQuery(f.Labels.query) // Labelled wrote it
	query.Set("limit", strconv.Itoa(cmp.Or(f.Limit, defaultLimit)))
	for name, value := range map[string]string{
		"state": string(f.State), "waiting_for": string(f.WaitingFor), "name": f.Name, "submitter": f.Submitter, "search": f.Search, "cursor": cursor,
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
	if f.Open {
		query.Set("open", "true")
	}
	return query.Encode()
}

// ErrIncomplete comes with, or after, all the jobs that could be listed.
var ErrIncomplete = errors.New("the list may be incomplete, since some archived jobs are lost or their store is not in the server's config")

// List returns the jobs that changed last, newest first. With ErrIncomplete it returns them too.
func (c *Client) List(ctx context.Context, filter Filter) ([]events.Status, error) {
	jobs, limit := []events.Status{}, cmp.Or(filter.Limit, defaultLimit)
	err := c.pages(ctx, filter, func(page []events.Status) bool {
		jobs = append(jobs, page[:min(len(page), limit-len(jobs))]...)
		return len(jobs) < limit
	})
	if err != nil && !errors.Is(err, ErrIncomplete) {
		return nil, err
	}
	return jobs, err
}

// Jobs yields every job that a filter chooses, the latest to change first, and fetches pages as they are
// needed. None comes twice, and only one that changes meanwhile can be missed. An error is the last thing yielded.
func (c *Client) Jobs(ctx context.Context, filter Filter) iter.Seq2[events.Status, error] {
	return func(yield func(events.Status, error) bool) {
		wanted := true
		err := c.pages(ctx, filter, func(page []events.Status) bool {
			wanted = !slices.ContainsFunc(page, func(status events.Status) bool { return !yield(status, nil) })
			return wanted
		})
		if err != nil && wanted {
			yield(events.Status{}, err)
		}
	}
}

// pages visits each in turn, for as long as visit wants more.
func (c *Client) pages(ctx context.Context, filter Filter, visit func([]events.Status) bool) (incomplete error) {
	for cursor := ""; ; {
		page, err := c.Page(ctx, filter, cursor)
		if err != nil {
			return err
		}
		if page.Incomplete {
			incomplete = ErrIncomplete
		}
		if cursor = page.Next; !visit(page.Jobs) || cursor == "" {
			return incomplete
		}
	}
}

// Page is a part of a list. The server bounds its search for each, so one that is short or empty need not be the last.
type Page struct {
	Jobs []events.Status
	// Next is the cursor of the next page, and empty after the last.
	Next string
	// Incomplete says that archived jobs which may belong on this page are lost.
	Incomplete bool
}

var nextCursor = lazy.Regexp(`<[^>]*[?&]cursor=(\w+)[^>]*>; *rel="?next`)

// Page returns the page at a cursor, or with none the first.
func (c *Client) Page(ctx context.Context, filter Filter, cursor string) (page Page, err error) {
	err = c.persist(ctx, func(func()) error {
		response, err := c.send(ctx, http.MethodGet, "/v1/jobs?"+filter.query(cursor), "", nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page = Page{Incomplete: response.Header.Get(events.IncompleteHeader) != ""}
		for _, link := range response.Header.Values("Link") {
			if found := nextCursor().FindStringSubmatch(link); found != nil {
				page.Next = found[1]
			}
		}
		return json.NewDecoder(response.Body).Decode(&page.Jobs)
	})
	return page, err
}
