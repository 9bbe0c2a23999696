package intake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func readBody(w http.ResponseWriter, r *http.Request, limit contract.Size) ([]byte, error) {
	return io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
}

// readJSON reads a body of one document, which has no field that a T lacks. An empty body is the zero T.
func readJSON[T any](w http.ResponseWriter, r *http.Request, limit contract.Size) (T, error) {
	body, warnings, err := readLenientJSON[T](w, r, limit)
	if len(warnings) > 0 {
		return body, events.Refuse(events.Invalid, "the body cannot be read: %v", warnings[0])
	}
	return body, err
}

// readLenientJSON is readJSON for a route whose answer carries warnings. Of a key given twice, the last counts.
func readLenientJSON[T any](w http.ResponseWriter, r *http.Request, limit contract.Size) (body T, warnings contract.Problems, err error) {
	text, err := readBody(w, r, limit)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return body, nil, err
	}
	if text, warnings, err = strictyaml.LenientJSON(text); err != nil {
		return body, nil, events.Refuse(events.Invalid, "the body cannot be read: %v", err)
	}
	if !events.Embeddable(text) {
		return body, nil, events.Refuse(events.Invalid, "the body is nested too deeply")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, nil, events.Refuse(events.Invalid, "the body is not valid: %v", err)
	}
	return body, warnings, nil
}

// checkQuery refuses a query that URL.Query would read only in part. A filter that was dropped would list too much.
func checkQuery(r *http.Request) error {
	if r.URL.RawQuery == "" {
		return nil
	}
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return events.Refuse(events.Invalid, "the query cannot be read (%v): percent-encode its values", err)
	}
	return nil
}

// number reads a query parameter that cannot be negative.
func number(r *http.Request, name string, fallback int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, events.Refuse(events.Invalid, "%s must be a whole number, not %s", name, strictyaml.Quote(text))
	}
	return n, nil
}

// switchedOn reads a query parameter that is false unless it is given.
func switchedOn(r *http.Request, name string) (bool, error) {
	text := cmp.Or(r.URL.Query().Get(name), "false")
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, events.Refuse(events.Invalid, "%s must be true or false, not %s", name, strictyaml.Quote(text))
	}
	return on, nil
}

// twoSwitches is switchedOn for two.
func twoSwitches(r *http.Request, first, second string) (a, b bool, err error) {
	if a, err = switchedOn(r, first); err == nil {
		b, err = switchedOn(r, second)
	}
	return a, b, err
}
