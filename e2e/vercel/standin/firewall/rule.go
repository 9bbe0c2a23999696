package firewall

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Rule says what becomes of the requests that it matches.
type Rule struct {
	Match     *Match `json:"match"`
	Transform []struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
	ForwardURL string    `json:"forwardURL"`
	Response   *Response `json:"response"`
}

// Response is an answer that the firewall gives by itself.
type Response struct {
	StatusCode  int               `json:"statusCode"`
	Headers     map[string]string `json:"headers"`
	Body        *string           `json:"body"`
	ContentType string            `json:"contentType"`
}

// Match holds if all of its parts do.
type Match struct {
	Path        *Text    `json:"path,omitempty"`
	Method      []string `json:"method,omitempty"`
	QueryString []Pair   `json:"queryString,omitempty"`
	Headers     []Pair   `json:"headers,omitempty"`
}

// Pair matches one header, or one parameter of the query.
type Pair struct {
	Key   *Text `json:"key,omitempty"`
	Value *Text `json:"value,omitempty"`
}

// Text matches a string in one of three ways. A regular expression is not anchored.
type Text struct {
	Exact      *string        `json:"exact,omitempty"`
	StartsWith *string        `json:"startsWith,omitempty"`
	Regex      *regexp.Regexp `json:"regex,omitempty"`
}

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

func (r Rule) check() error {
	if count(r.Transform != nil, r.ForwardURL != "", r.Response != nil) != 1 {
		return errors.New("give exactly one of transform, forwardURL and response")
	}
	if r.ForwardURL != "" {
		if u, err := url.Parse(r.ForwardURL); err != nil || u.Scheme != "https" || u.Host == "" || strings.ContainsAny(r.ForwardURL, "?#") {
			return errors.New("forwardURL must be HTTPS, with no query or fragment")
		}
	}
	return errors.Join(r.Response.check(), r.Match.check())
}

func (r *Response) check() error {
	switch {
	case r == nil:
		return nil
	case r.StatusCode < 200 || r.StatusCode > 599:
		return errors.New("statusCode must be from 200 to 599")
	case r.Body != nil && r.ContentType == "":
		return errors.New("a body needs contentType")
	case r.Body != nil && slices.Contains([]int{204, 205, 304}, r.StatusCode):
		return fmt.Errorf("status %d has no body", r.StatusCode)
	}
	for name := range r.Headers {
		if slices.Contains([]string{"connection", "content-length", "transfer-encoding"}, strings.ToLower(name)) {
			return fmt.Errorf("the proxy sets %s itself", name)
		}
	}
	return nil
}

func (m *Match) check() error {
	if m == nil {
		return nil
	}
	texts := []*Text{m.Path}
	for _, pair := range slices.Concat(m.QueryString, m.Headers) {
		texts = append(texts, pair.Key, pair.Value)
	}
	for _, t := range texts {
		if t != nil && count(t.Exact != nil, t.StartsWith != nil, t.Regex != nil) != 1 {
			return errors.New("give exactly one of exact, startsWith and regex")
		}
	}
	return nil
}

// headers returns what the rule's transforms set.
func (r Rule) headers() map[string]string {
	all := map[string]string{}
	for _, transform := range r.Transform {
		maps.Copy(all, transform.Headers)
	}
	return all
}

// holds judges the path as it was sent: Vercel does not say that it decodes or cleans one.
func (m *Match) holds(r *http.Request) bool {
	if m == nil {
		return true
	}
	headers := r.Header.Clone()
	headers.Set("Host", r.Host)
	return m.Path.holds(r.URL.EscapedPath(), false) && (len(m.Method) == 0 || slices.Contains(m.Method, r.Method)) &&
		allFound(m.QueryString, r.URL.Query(), false) && allFound(m.Headers, headers, true)
}

func allFound(pairs []Pair, fields map[string][]string, anyCase bool) bool {
	return !slices.ContainsFunc(pairs, func(p Pair) bool {
		for key, values := range fields {
			if p.Key.holds(key, anyCase) && slices.ContainsFunc(values, func(v string) bool { return p.Value.holds(v, false) }) {
				return false
			}
		}
		return true
	})
}

func (t *Text) holds(s string, anyCase bool) bool {
	fold := func(s string) string { return s }
	if anyCase {
		fold = strings.ToLower
	}
	switch {
	case t == nil:
		return true
	case t.Exact != nil:
		return fold(s) == fold(*t.Exact)
	case t.StartsWith != nil:
		return strings.HasPrefix(fold(s), fold(*t.StartsWith))
	}
	return t.Regex.MatchString(s) || t.Regex.MatchString(fold(s))
}
