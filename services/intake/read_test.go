package intake

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAQueryIsUnderstoodOrRefused(t *testing.T) {
	c := &config.Config{}
	api := New(bustest.Start(t).Connect(), Options{Config: c, Stores: stores.Open(c, t.TempDir(), t.TempDir())}).AsOperator()
	get := func(target string) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		api.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, target, nil))
		return answer
	}
	for target, cause := range map[string]string{
		"/v1/jobs?name=100%":                                   "percent-encode",
		"/v1/jobs?label=a=b;c=d":                               "percent-encode",
		"/v1/changes?follow=yes":                               "follow must be true or false",
		"/v1/key?all=please":                                   "all must be true or false",
		"/v1/jobs?search=" + strings.Repeat("a+", maxSearch+1): "at most 64 words",
	} {
		answer := get(target)
		assert.Equal(t, http.StatusBadRequest, answer.Code, target)
		assert.Contains(t, answer.Body.String(), cause, target)
	}
	for _, target := range []string{"/v1/jobs?name=100%25", "/v1/changes?follow=False", "/v1/jobs?search=" + strings.Repeat("a+", maxSearch)} {
		assert.Equal(t, http.StatusOK, get(target).Code, target)
	}
}

// requireInvalid holds an error to blaming the caller. Any other would be answered with 503, and tried again.
func requireInvalid(t *testing.T, err error) {
	t.Helper()
	var refusal *events.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, events.Invalid, refusal.Code)
}

// No part of a query that is taken is dropped, and the filter has exactly its labels.
func FuzzFilter(f *testing.F) {
	f.Add("state=waiting&waiting_for=approval&label=a%3Db&label=c==&search=x+y&since=2026-01-31T09:00:00Z")
	f.Add("label=a=1&label=a=2&until=yesterday")
	f.Add("label=a=1;b=2")
	f.Fuzz(func(t *testing.T, text string) {
		r := &http.Request{URL: &url.URL{RawQuery: text}}
		if err := checkQuery(r); err != nil {
			requireInvalid(t, err)
			return
		}
		query := r.URL.Query()
		given := 0
		for _, values := range query {
			given += len(values)
		}
		require.Len(t, strings.FieldsFunc(text, func(c rune) bool { return c == '&' }), given)
		filter, err := readFilter(query)
		if err != nil {
			requireInvalid(t, err)
			return
		}
		var labels []string
		for key, value := range filter.Labels {
			labels = append(labels, key+"="+value)
		}
		require.ElementsMatch(t, query["label"], labels)
	})
}

// A body that is taken can be written to a job's log, and is read back from there as it was.
func FuzzBody(f *testing.F) {
	f.Add([]byte(`{"name": "paid", "payload": {"total": 12345678901234567890}}`))
	f.Add([]byte(`{"name": "a"} {"name": "b"}`))
	f.Add([]byte("{\"name\": \"\xff\", \"other\": 1}"))
	read := func(text []byte) (events.Signal, error) {
		return readJSON[events.Signal](nil, &http.Request{Body: io.NopCloser(bytes.NewReader(text))}, contract.GiB)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		signal, err := read(text)
		if err != nil {
			requireInvalid(t, err)
			return
		}
		require.True(t, len(bytes.TrimSpace(text)) == 0 || json.Valid(text) && utf8.Valid(text))
		logged, err := json.Marshal(signal)
		require.NoError(t, err)
		again, err := read(logged)
		require.NoError(t, err)
		relogged, err := json.Marshal(again)
		require.NoError(t, err)
		require.Equal(t, logged, relogged)
	})
}
