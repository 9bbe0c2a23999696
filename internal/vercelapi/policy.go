package vercelapi

import (
	"encoding/json"
	"maps"
	"slices"
)

// Policy is what a VM may reach. The zero value denies everything.
type Policy struct {
	// AllowAll opens everything, and the other fields are then not sent.
	AllowAll bool
	// Domains are judged by SNI. Vercel opens the TLS of those that have rules, takes the first rule that
	// matches, and lets a request through that matches none.
	Domains map[string][]Rule
	Subnets Subnets
}

// Subnets are ranges of addresses. An allowed one skips Domains, and a denied one beats everything.
type Subnets struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// Rule has one of Transform and Response.
type Rule struct {
	Match     Match       `json:"match,omitzero"`
	Transform []Transform `json:"transform,omitempty"`
	Response  *Response   `json:"response,omitempty"`
}

// Match holds if each of its parts does. Methods are alternatives.
type Match struct {
	Path    Text     `json:"path,omitzero"`
	Method  []string `json:"method,omitempty"`
	Query   []Pair   `json:"queryString,omitempty"`
	Headers []Pair   `json:"headers,omitempty"`
}

// Pair matches a header or a query parameter.
type Pair struct {
	Key   Text `json:"key"`
	Value Text `json:"value"`
}

// Text has one field set. Regex is RE2.
type Text struct {
	Exact      string `json:"exact,omitempty"`
	StartsWith string `json:"startsWith,omitempty"`
	Regex      string `json:"regex,omitempty"`
}

// Transform sets headers, over any that the guest wrote.
type Transform struct {
	Headers map[string]string `json:"headers"`
}

// Response answers in the server's place. A Body needs a ContentType.
type Response struct {
	StatusCode  int    `json:"statusCode"`
	Body        string `json:"body,omitempty"`
	ContentType string `json:"contentType,omitempty"`
}

// MarshalJSON writes the shortest of the API's forms that says it all.
func (p Policy) MarshalJSON() ([]byte, error) {
	switch {
	case p.AllowAll:
		return []byte(`{"mode":"allow-all"}`), nil
	case len(p.Domains)+len(p.Subnets.Allow) == 0:
		return []byte(`{"mode":"deny-all"}`), nil
	}
	var subnets *Subnets
	if len(p.Subnets.Allow)+len(p.Subnets.Deny) > 0 {
		subnets = &p.Subnets
	}
	ruled, domains := false, map[string][]Rule{}
	for name, rules := range p.Domains {
		ruled, domains[name] = ruled || len(rules) > 0, append([]Rule{}, rules...)
	}
	if ruled {
		return json.Marshal(custom[map[string][]Rule]{domains, subnets})
	}
	return json.Marshal(custom[[]string]{slices.Sorted(maps.Keys(domains)), subnets})
}

type custom[T any] struct {
	Allow   T        `json:"allow,omitempty"`
	Subnets *Subnets `json:"subnets,omitempty"`
}

// secrets lists the values that the policy adds to requests, which no error may repeat.
func (p Policy) secrets() (values []string) {
	for _, rules := range p.Domains {
		for _, rule := range rules {
			for _, t := range rule.Transform {
				for name, value := range t.Headers {
					if name != "Host" {
						values = append(values, value)
					}
				}
			}
		}
	}
	return values
}
