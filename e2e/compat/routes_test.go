package compat

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/surface"
)

type (
	openAPI struct {
		Paths      map[string]map[string]operation
		Components struct {
			Parameters map[string]parameter
			Responses  map[string]message
			Schemas    map[string]*schema
		}
	}
	operation struct {
		Security    []struct{ Token []string }
		Parameters  []parameter
		RequestBody message
		Responses   map[string]message
	}
	parameter struct {
		Ref      string `json:"$ref"`
		Name, In string
		Required bool
		Schema   *schema
	}
	message struct {
		Ref              string `json:"$ref"`
		Headers, Content map[string]struct{ Schema *schema }
	}
)

func TestSurfaceOfRoutes(t *testing.T) {
	surface.Check(t, "testdata/routes.txt", readOpenAPI(t).facts(t))
}

func readOpenAPI(t *testing.T) (api openAPI) {
	require.NoError(t, json.Unmarshal(readSchema(t, "openapi.json"), &api))
	return api
}

func (api openAPI) facts(t *testing.T) []string {
	c := newShapes(t, api.Components.Schemas)
	for url, methods := range api.Paths {
		for method, o := range methods {
			api.describe(c, strings.ToUpper(method)+" "+url, o)
		}
	}
	for name, response := range api.Components.Responses {
		response.describe(c, gives, name)
	}
	return c.facts
}

func (api openAPI) describe(c *shapes, route string, o operation) {
	if len(o.Security) == 0 {
		c.say("%s is open to anyone", route)
	}
	for _, who := range o.Security {
		c.say("%s is open to a token with %v", route, who.Token)
	}
	var needed []string
	for _, p := range o.Parameters {
		if p.Ref != "" {
			p = api.Components.Parameters[path.Base(p.Ref)]
		}
		c.walk(takes, route+" "+p.In+" "+p.Name, p.Schema)
		if p.Required {
			needed = append(needed, p.Name)
		}
	}
	slices.Sort(needed)
	c.say("%s needs the parameters %v", route, needed)
	o.RequestBody.describe(c, takes, route)
	for code, response := range o.Responses {
		c.say("%s answers %s", route, strings.TrimSpace(code+" "+strings.TrimPrefix(response.Ref, "#/components/responses/")))
		response.describe(c, gives, route+" "+code)
	}
}

func (m message) describe(c *shapes, direction, where string) {
	for name, header := range m.Headers {
		c.walk(direction, where+" header "+name, header.Schema)
	}
	for mediaType, body := range m.Content {
		c.say("%s %s %s", direction, where, mediaType)
		c.walk(direction, where+" "+mediaType, body.Schema)
	}
}

func TestABreakOfARouteLosesAFactAndAnAdditionNone(t *testing.T) {
	before := readOpenAPI(t).facts(t)
	lost := func(change func(list *operation)) []string {
		api := readOpenAPI(t)
		list := api.Paths["/v1/jobs"]["get"]
		change(&list)
		api.Paths["/v1/jobs"]["get"] = list
		return surface.Lost(before, api.facts(t))
	}
	for fact, change := range map[string]func(*operation){
		"GET /v1/jobs answers 200":                     func(o *operation) { *o = operation{} },
		"GET /v1/jobs is open to a token with [read]":  func(o *operation) { o.Security[0].Token = []string{"admin"} },
		"takes GET /v1/jobs query limit as integer":    func(o *operation) { o.Parameters = nil },
		"GET /v1/jobs needs the parameters []":         func(o *operation) { o.Parameters[0].Required = true },
		"gives GET /v1/jobs 200 header Link as string": func(o *operation) { clear(o.Responses["200"].Headers) },
	} {
		assert.Contains(t, lost(change), fact)
	}
	assert.Empty(t, lost(func(o *operation) { o.Parameters = append(o.Parameters, parameter{Name: "pool", In: "query"}) }))
}
