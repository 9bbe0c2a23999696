package intake

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/listing"
)

const (
	maxPage = 10_000
	// maxSearch bounds the words of a search, each of which is looked for in every job.
	maxSearch = 64
	// pageEffort covers all the jobs that stay in NATS by default, and ten thousand of the archive.
	pageEffort = 4000
)

func (s *Service) listRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/jobs", Need: Read,
			Summary: "List jobs, the latest to change first",
			Query: map[string]Parameter{
				"limit":       takes[int]("At most so many; 50 by default, and no page has more than 10,000"),
				"cursor":      takes[string]("Where to go on; take it from the Link header"),
				"state":       takes[events.State]("Only jobs in this state"),
				"waiting_for": takes[events.WaitKind]("Only jobs that wait for this: approval, resolution, signal, sleep, command or lock"),
				"open":        takes[bool]("Only jobs that have an open step, and are neither closed nor final"),
				"name":        takes[string]("Only jobs of this name"),
				"submitter":   takes[string]("Only jobs that this caller submitted"),
				"label":       takes[[]string]("Only jobs with this label, as key=value; repeat it to ask for several"),
				"search":      takes[string]("Only jobs in whose id, name, submitter or labels each of these words occurs, in any case"),
				"since":       takes[time.Time]("Only jobs that last changed at or after this RFC 3339 time"),
				"until":       takes[time.Time]("Only jobs that last changed before this RFC 3339 time"),
			},
			AnswerHeaders: map[string]string{
				"Link":                  "The next page, as rel=next, if there may be one. A short page need not be the last.",
				events.IncompleteHeader: "true if archived jobs that may belong on this page are lost",
			},
			Answer: JSON[[]events.Status](), serve: s.list,
		},
	}
}

// list gives the jobs that changed last, newest first.
func (s *Service) list(w http.ResponseWriter, r *http.Request) error {
	limit, err := number(r, "limit", 50)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	q := listing.Query{Tenant: callerOf(r).Tenant, Limit: int(min(limit, maxPage))}
	q.Effort = pageEffort + 2*q.Limit
	if q.Filter, err = readFilter(query); err != nil {
		return err
	}
	if q.Open, err = switchedOn(r, "open"); err != nil {
		return err
	}
	if cursor := query.Get("cursor"); cursor != "" {
		if q.Cursor, err = strconv.ParseUint(cursor, 10, 63); err != nil || q.Cursor == 0 {
			return events.Refuse(events.Invalid, "%q is not a cursor: take one from the Link header of the page before", cursor)
		}
	}
	page, err := listing.List(r.Context(), s.bus, s.logs.Archive(), q)
	if err != nil {
		return err
	}
	if page.Next != 0 {
		query.Set("cursor", strconv.FormatUint(page.Next, 10))
		w.Header().Set("Link", "</v1/jobs?"+query.Encode()+`>; rel="next"`)
	}
	if page.Incomplete {
		w.Header().Set(events.IncompleteHeader, "true")
	}
	return writeJSON(w, page.Jobs)
}

func readFilter(query url.Values) (listing.Filter, error) {
	f := listing.Filter{
		State: events.State(query.Get("state")), WaitingFor: events.WaitKind(query.Get("waiting_for")),
		Name: query.Get("name"), Submitter: query.Get("submitter"), Labels: map[string]string{}, Search: strings.Fields(query.Get("search")),
	}
	if f.State != "" && !slices.Contains(events.States, f.State) {
		return f, events.Refuse(events.Invalid, "no state is named %q: the states are %v", f.State, events.States)
	}
	if f.WaitingFor != "" && !slices.Contains(events.WaitKinds, f.WaitingFor) {
		return f, events.Refuse(events.Invalid, "no job waits for %q: one may wait for %v", f.WaitingFor, events.WaitKinds)
	}
	if len(f.Search) > maxSearch {
		return f, events.Refuse(events.Invalid, "a search has at most %d words, not %d", maxSearch, len(f.Search))
	}
	for _, label := range query["label"] {
		key, value, ok := strings.Cut(label, "=")
		if _, twice := f.Labels[key]; !ok || key == "" || twice {
			return f, events.Refuse(events.Invalid, "label must be key=value, once for each key, not %q", label)
		}
		f.Labels[key] = value
	}
	return f, errors.Join(readTime(query, "since", &f.Since), readTime(query, "until", &f.Until))
}

func readTime(query url.Values, name string, t *time.Time) error {
	if text := query.Get(name); text != "" && t.UnmarshalText([]byte(text)) != nil {
		return events.Refuse(events.Invalid, "%s must be a time such as 2026-01-31T09:00:00Z, not %q", name, text)
	}
	return nil
}
