package main

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake"
)

const openAPIFile = "openapi.json"

// These are the parts of OpenAPI 3.1 that the API has a use for.
type (
	openAPI struct {
		Version    string                          `json:"openapi"`
		Info       info                            `json:"info"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components components                      `json:"components"`
	}
	info struct {
		Title       string `json:"title"`
		Description string `json:"description"`
		Version     string `json:"version"`
	}
	components struct {
		SecuritySchemes map[string]securityScheme     `json:"securitySchemes"`
		Parameters      map[string]parameter          `json:"parameters"`
		Responses       map[string]body               `json:"responses"`
		Schemas         map[string]*jsonschema.Schema `json:"schemas"`
	}
	securityScheme struct {
		Type        string `json:"type"`
		Scheme      string `json:"scheme"`
		Description string `json:"description"`
	}
	operation struct {
		ID      string `json:"operationId"`
		Summary string `json:"summary"`
		// Security names the role that is needed.
		Security   []map[string][]intake.Need `json:"security"`
		Parameters []parameter                `json:"parameters,omitempty"`
		Body       body                       `json:"requestBody,omitzero"`
		Responses  map[string]body            `json:"responses"`
	}
	// A parameter is also a header of an answer.
	parameter struct {
		Ref         string             `json:"$ref,omitempty"`
		Name        string             `json:"name,omitempty"`
		In          string             `json:"in,omitempty"`
		Required    bool               `json:"required,omitempty"`
		Description string             `json:"description,omitempty"`
		Schema      *jsonschema.Schema `json:"schema,omitempty"`
	}
	// A body is a request's or an answer's.
	body struct {
		Ref         string               `json:"$ref,omitempty"`
		Description string               `json:"description,omitempty"`
		Headers     map[string]parameter `json:"headers,omitempty"`
		Content     map[string]media     `json:"content,omitempty"`
	}
	media struct {
		Schema *jsonschema.Schema `json:"schema,omitempty"`
	}
)

// renderOpenAPI returns the description of intake's routes. The Go source lies under root.
func renderOpenAPI(root string) ([]byte, error) {
	b, routes := newBuilder(root, "#/components/schemas/"), intake.Routes()
	// A type that a caller can send is described as strictly as it is read, wherever else it appears.
	for _, route := range routes {
		b.content(route.Body)
	}
	b.written = true
	api := openAPI{
		Version: "3.1.0",
		Info: info{
			Title: "Triplane", Version: "1",
			Description: "Runs untrusted code as durable jobs. The schema of an application/x-ndjson answer is that of each line. Later releases add fields to answers.",
		},
		Paths: map[string]map[string]operation{},
		Components: components{
			SecuritySchemes: map[string]securityScheme{
				"token": {Type: "http", Scheme: "bearer", Description: "An API token, an OIDC token or the operator's. Every role includes read, and admin includes the other roles."},
			},
			Parameters: map[string]parameter{
				events.TenantHeader:    textParameter(events.TenantHeader, "header", "The tenant to act in, for a caller who has several"),
				events.RequestIDHeader: textParameter(events.RequestIDHeader, "header", "Up to 128 bytes of the caller's choice. With them, sending the request twice does no harm."),
			},
			Responses: b.refusals(),
			Schemas:   b.defs,
		},
	}
	for _, route := range routes {
		method, path, _ := strings.Cut(strings.ReplaceAll(route.Pattern, "...}", "}"), " ")
		if api.Paths[path] == nil {
			api.Paths[path] = map[string]operation{}
		}
		api.Paths[path][strings.ToLower(method)] = b.operation(route, method, path)
	}
	return b.finish(api)
}

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

func (b *builder) operation(route intake.Route, method, path string) operation {
	o := operation{
		ID: operationID(method, path), Summary: route.Summary, Security: []map[string][]intake.Need{},
		Body:      body{Content: b.content(route.Body)},
		Responses: map[string]body{"default": {Ref: "#/components/responses/Problem"}},
	}
	if route.Answer.Media == "" || route.Empty != "" {
		o.Responses["204"] = body{Description: cmp.Or(route.Empty, "Done")}
	}
	if route.Answer.Media != "" {
		answer := body{Description: "OK", Headers: map[string]parameter{}, Content: b.content(append([]intake.Content{route.Answer}, route.OtherAnswers...)...)}
		for name, description := range route.AnswerHeaders {
			answer.Headers[name] = textParameter("", "", description)
		}
		o.Responses["200"] = answer
	}

	for _, name := range wildcard.FindAllStringSubmatch(path, -1) {
		o.Parameters = append(o.Parameters, textParameter(name[1], "path", ""))
		o.refuses(http.StatusNotFound)
	}
	for _, name := range slices.Sorted(maps.Keys(route.Query)) {
		p := route.Query[name]
		o.Parameters = append(o.Parameters, parameter{Name: name, In: "query", Description: p.Description, Schema: b.schema(p.Type)})
	}
	for _, name := range slices.Sorted(maps.Keys(route.Headers)) {
		o.Parameters = append(o.Parameters, textParameter(name, "header", route.Headers[name]))
	}
	if method == http.MethodPost && strings.HasPrefix(path, "/v1/jobs") && !strings.Contains(path, "/commands/") {
		o.Parameters = append(o.Parameters, parameter{Ref: "#/components/parameters/" + events.RequestIDHeader})
		o.refuses(http.StatusConflict)
	}
	if route.Body.Media != "" {
		o.refuses(http.StatusBadRequest, http.StatusRequestEntityTooLarge)
	}
	if route.Need != intake.Anyone {
		o.Security = append(o.Security, map[string][]intake.Need{"token": {route.Need}})
		o.Parameters = append(o.Parameters, parameter{Ref: "#/components/parameters/" + events.TenantHeader})
		o.refuses(http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests)
	}
	return o
}

// operationID turns GET /v1/jobs/{id} into getJobsById.
func operationID(method, path string) string {
	id := strings.ToLower(method)
	path = wildcard.ReplaceAllString(strings.TrimPrefix(path, "/v1"), "by/$1")
	for word := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune("/-_.", r) }) {
		id += strings.ToUpper(word[:1]) + word[1:]
	}
	return id
}

func (o *operation) refuses(statuses ...int) {
	for _, status := range statuses {
		o.Responses[strconv.Itoa(status)] = body{Ref: "#/components/responses/" + refusalName(status)}
	}
}

func textParameter(name, in, description string) parameter {
	return parameter{Name: name, In: in, Required: in == "path", Description: description, Schema: &jsonschema.Schema{Type: "string"}}
}

func (b *builder) content(forms ...intake.Content) map[string]media {
	if forms[0].Media == "" {
		return nil
	}
	all := map[string]media{}
	for _, form := range forms {
		all[form.Media] = media{}
		if form.Type != nil {
			all[form.Media] = media{Schema: b.schema(form.Type)}
		}
	}
	return all
}

func refusalName(status int) string { return strings.ReplaceAll(http.StatusText(status), " ", "") }

// refusals describes each status that is an error, with the codes that it stands for.
func (b *builder) refusals() map[string]body {
	problem := b.content(intake.Content{Media: "application/problem+json", Type: reflect.TypeFor[events.Problem]()})
	codes := map[int][]string{}
	for _, code := range slices.Sorted(maps.Keys(intake.Statuses)) {
		codes[intake.Statuses[code]] = append(codes[intake.Statuses[code]], string(code))
	}
	headers := map[int]map[string]parameter{
		http.StatusUnauthorized:     {"WWW-Authenticate": {Required: true, Schema: enum("Bearer")}},
		http.StatusMethodNotAllowed: {"Allow": {Required: true, Schema: enum()}},
		http.StatusTooManyRequests:  {"Retry-After": {Required: true, Description: "Seconds", Schema: &jsonschema.Schema{Type: "integer", Minimum: new(1.0)}}},
	}
	all := map[string]body{"Problem": {Description: "Any other error. A request that is answered 503 may still take effect.", Content: problem}}
	for status, names := range codes {
		all[refusalName(status)] = body{Description: fmt.Sprintf("The code is %s.", strings.Join(names, " or ")), Headers: headers[status], Content: problem}
	}
	return all
}
