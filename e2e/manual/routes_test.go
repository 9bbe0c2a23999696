package manual

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/schemas"
)

// routes has each as a method and a path, with its parameters' names left out.
type routes []string

var (
	parameter = regexp.MustCompile(`\{[^}]*\}`)
	routeCall = regexp.MustCompile(`^(GET|PUT|POST|DELETE) (/v1/[^? ]*)`)
)

func readRoutes(t *testing.T) (all routes) {
	var api struct {
		Paths map[string]map[string]json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(schemas.OpenAPI), &api))
	for path, methods := range api.Paths {
		for method := range methods {
			all = append(all, strings.ToUpper(method)+" "+parameter.ReplaceAllString(path, "{}"))
		}
	}
	return all
}

func checkRoutes(p page, served routes) (faults []string) {
	for _, span := range p.spans {
		if route := routeCall.FindString(span.text); route != "" && !slices.Contains(served, parameter.ReplaceAllString(route, "{}")) {
			faults = append(faults, span.fault("the API has no route %s", route))
		}
	}
	return faults
}

// undescribed lists the routes whose last fixed part a page lacks. A table may give no more than that.
func (r routes) undescribed(p page) (missing routes) {
	for _, route := range r {
		fixed := strings.TrimRight(route, "/{}")
		last := fixed[strings.LastIndex(fixed, "/"):]
		if !slices.ContainsFunc(p.spans, func(span mention) bool { return strings.Contains(span.text, last) }) {
			missing = append(missing, route)
		}
	}
	return missing
}
