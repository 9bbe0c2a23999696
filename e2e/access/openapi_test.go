package access

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/stretchr/testify/require"
)

// description is the OpenAPI file that a server gives out, which is generated from its route table.
type description struct {
	routes map[string]*routers.Route
}

func describe(t *testing.T, c caller) description {
	t.Helper()
	api, err := openapi3.NewLoader().LoadFromData([]byte(c.call(t, http.MethodGet, "/v1/openapi.json", "").body))
	require.NoError(t, err)
	require.NoError(t, api.Validate(t.Context()))
	// The file leaves room for the fields of later releases. This release must send none that it does not describe.
	for _, schema := range api.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.AdditionalProperties = openapi3.AdditionalProperties{Has: new(false)}
		}
	}
	d := description{routes: map[string]*routers.Route{}}
	for path, item := range api.Paths.Map() {
		for method, operation := range item.Operations() {
			d.routes[method+" "+path] = &routers.Route{Spec: api, Path: path, PathItem: item, Method: method, Operation: operation}
		}
	}
	return d
}

// check says how an answer differs from what is described: in its status, headers, media type or body.
func (d description) check(t *testing.T, pattern string, a answer) error {
	route := d.routes[pattern]
	const stream = "application/x-ndjson"
	if a.header.Get("Content-Type") == stream {
		if pattern == "GET /v1/jobs/{id}/pull" && a.body == "" {
			return nil // a job that is pulling nothing has no lines
		}
		return checkLines(route.Operation.Responses.Status(a.status).Value.Content.Get(stream), a.body)
	}
	return openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: &http.Request{Method: route.Method}, Route: route},
		Status:                 a.status, Header: a.header, Body: io.NopCloser(strings.NewReader(a.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

// checkLines judges them as one array, since the schema is compiled for each document.
func checkLines(media *openapi3.MediaType, body string) error {
	if media == nil || body == "" {
		return fmt.Errorf("the stream %q is empty, or not described", body)
	}
	var documents []any
	if err := json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(body), "\n", ",")+"]"), &documents); err != nil {
		return err
	}
	return openapi3.NewArraySchema().WithItems(media.Schema.Value).VisitJSON(documents, openapi3.EnableJSONSchema2020())
}
