package intake

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	eventStream = "text/event-stream"
	// keepAlive is how long a stream of entries stays silent, since proxies cut those that seem dead.
	keepAlive = 15 * time.Second
)

// framing is how entries are written to a stream.
type framing struct {
	media string
	// entry is a format for the revision and the JSON, and filler is what readers skip.
	entry, filler string
}

var (
	jsonLines  = framing{media: "application/x-ndjson", entry: "%[2]s\n"}
	sentEvents = framing{media: eventStream, entry: "id: %d\ndata: %s\n\n", filler: ":\n\n"}
)

func (s *Service) historyRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/jobs/{id}/events", Need: Read,
			Summary: "Get a job's log, or follow it as JSON lines or server-sent events",
			Query:   map[string]Parameter{"after": takes[int]("Only entries after this revision"), "follow": takes[bool]("true for JSON lines, until the job is final")},
			Empty:   "Server-sent events were asked for after the job's last",
			Headers: map[string]string{"Last-Event-ID": "The revision after which to go on; it outranks after"},
			Answer:  JSON[[]events.Entry](), OtherAnswers: []Content{Lines[events.Entry](), {Media: eventStream}}, serve: s.history,
		},
	}
}

// history gives the entries of a job's log after a revision: those that there are, or all until the job is final.
func (s *Service) history(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	after, err := resumption(r)
	if err != nil {
		return err
	}
	follow, err := switchedOn(r, "follow")
	if err != nil {
		return err
	}
	switch {
	case strings.Contains(r.Header.Get("Accept"), eventStream):
		if j.Phase == events.PhaseDone && after >= j.Revision() {
			w.WriteHeader(http.StatusNoContent) // the one answer after which an EventSource does not come back
			return nil
		}
		return s.streamEntries(w, r, j.Ref, after, sentEvents)
	case follow:
		return s.streamEntries(w, r, j.Ref, after, jsonLines)
	default:
		return writeJSON(w, j.Log[min(after, j.Revision()):])
	}
}

// resumption prefers the header, since an EventSource that comes back sends it with its first URL.
func resumption(r *http.Request) (int, error) {
	last := r.Header.Get("Last-Event-ID")
	if last == "" {
		after, err := number(r, "after", 0)
		return int(after), err
	}
	after, err := strconv.Atoi(last)
	if err != nil || after < 0 {
		return 0, events.Refuse(events.Invalid, "Last-Event-ID must be a revision, not %q", last)
	}
	return after, nil
}

func (s *Service) streamEntries(w http.ResponseWriter, r *http.Request, ref events.Ref, sent int, f framing) error {
	w.Header().Set("Content-Type", f.media)
	w.Header().Set("Cache-Control", "no-store")
	out := flushing{w}
	var spoke time.Time
	return s.follow(r.Context(), ref, func(j job.Job) (again, error) {
		// The first of these sends the headers, so the caller knows that the stream is open.
		if time.Since(spoke) > keepAlive {
			spoke = time.Now()
			if _, err := io.WriteString(out, f.filler); err != nil {
				return enough, err
			}
		}
		for ; sent < j.Revision(); sent++ {
			text, err := json.Marshal(j.Log[sent])
			if err == nil {
				_, err = fmt.Fprintf(out, f.entry, sent+1, text)
			}
			if err != nil {
				return enough, err
			}
		}
		if j.Phase == events.PhaseDone {
			return enough, nil
		}
		return afterChange, nil
	})
}
