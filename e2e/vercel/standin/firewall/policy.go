// Package firewall enforces a Vercel network policy as Vercel documents it, holes included. It shares no
// policy code with the product, whose translation it judges.
package firewall

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Policy is what a sandbox may reach. The zero value allows nothing.
type Policy struct {
	open            bool
	domains         map[string][]Rule
	allowed, denied []netip.Prefix
}

// Open is the policy of a sandbox that was given none.
var Open = Policy{open: true}

// UnmarshalJSON reads the form that requests use.
func (p *Policy) UnmarshalJSON(data []byte) error {
	var in struct {
		Mode    string          `json:"mode"`
		Allow   json.RawMessage `json:"allow"`
		Subnets *struct {
			Allow []netip.Prefix `json:"allow"`
			Deny  []netip.Prefix `json:"deny"`
		} `json:"subnets"`
	}
	if err := strictly(data, &in); err != nil {
		return err
	}
	*p = Policy{open: in.Mode == "allow-all", domains: map[string][]Rule{}}
	switch {
	case in.Mode != "" && in.Mode != "allow-all" && in.Mode != "deny-all":
		return fmt.Errorf("mode %q is neither allow-all nor deny-all", in.Mode)
	case in.Mode != "" && (in.Allow != nil || in.Subnets != nil):
		return errors.New("a mode excludes allow and subnets")
	case in.Subnets != nil:
		p.allowed, p.denied = in.Subnets.Allow, in.Subnets.Deny
	}
	if in.Allow == nil {
		return nil
	}
	return p.allow(in.Allow)
}

var domainPattern = regexp.MustCompile(`^(\*|[a-z0-9_-]+)(\.(\*|[a-z0-9_-]+))*$`)

func (p *Policy) allow(data []byte) error {
	var names []string
	domains := map[string][]Rule{}
	if json.Unmarshal(data, &names) != nil {
		if err := strictly(data, &domains); err != nil {
			return err
		}
	}
	for _, name := range names {
		domains[name] = nil
	}
	for name, rules := range domains {
		if name = strings.ToLower(name); !domainPattern.MatchString(name) {
			return fmt.Errorf("%q is not a domain; * stands for whole labels only", name)
		}
		for _, rule := range rules {
			if err := rule.check(); err != nil {
				return fmt.Errorf("a rule for %s: %w", name, err)
			}
		}
		p.domains[name] = rules
	}
	return nil
}

func strictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// MarshalJSON writes the form that replies use, which withholds the values of headers.
func (p Policy) MarshalJSON() ([]byte, error) {
	type shownRule struct {
		Domain      string   `json:"domain"`
		HeaderNames []string `json:"headerNames,omitempty"`
		ForwardURL  string   `json:"forwardURL,omitempty"`
		Match       *Match   `json:"match,omitempty"`
	}
	out := struct {
		Mode           string         `json:"mode"`
		AllowedDomains []string       `json:"allowedDomains,omitempty"`
		AllowedCIDRs   []netip.Prefix `json:"allowedCIDRs,omitempty"`
		DeniedCIDRs    []netip.Prefix `json:"deniedCIDRs,omitempty"`
		InjectionRules []shownRule    `json:"injectionRules,omitempty"`
		ForwardRules   []shownRule    `json:"forwardRules,omitempty"`
	}{Mode: "custom", AllowedDomains: slices.Sorted(maps.Keys(p.domains)), AllowedCIDRs: p.allowed, DeniedCIDRs: p.denied}
	switch {
	case p.open:
		out.Mode = "allow-all"
	case len(p.domains)+len(p.allowed) == 0:
		out.Mode, out.DeniedCIDRs = "deny-all", nil
	}
	for _, domain := range out.AllowedDomains {
		for _, rule := range p.domains[domain] {
			shown := shownRule{domain, slices.Sorted(maps.Keys(rule.headers())), rule.ForwardURL, rule.Match}
			if rule.ForwardURL != "" {
				out.ForwardRules = append(out.ForwardRules, shown)
			} else if rule.Transform != nil {
				out.InjectionRules = append(out.InjectionRules, shown)
			}
		}
	}
	return json.Marshal(out)
}

// resolves reports whether a lookup is answered. Ranges without any domain leave DNS open.
func (p Policy) resolves(name string) bool {
	_, allowed := p.rulesFor(name)
	return allowed || p.open || len(p.domains) == 0 && len(p.allowed) > 0
}

// rulesFor returns the rules of the most specific pattern that covers a name. Vercel does not say which of
// several counts.
func (p Policy) rulesFor(name string) (rules []Rule, allowed bool) {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	patterns := slices.DeleteFunc(slices.Collect(maps.Keys(p.domains)), func(pattern string) bool { return !covers(pattern, name) })
	if len(patterns) == 0 {
		return nil, false
	}
	return p.domains[slices.MinFunc(patterns, func(a, b string) int {
		return cmp.Or(strings.Count(a, "*")-strings.Count(b, "*"), len(b)-len(a), cmp.Compare(a, b))
	})], true
}

// covers lets a leading * stand for one label or more, and any other for just one.
func covers(pattern, name string) bool {
	want, got := strings.Split(pattern, "."), strings.Split(name, ".")
	if want[0] == "*" && len(got) > len(want) {
		got = got[len(got)-len(want):]
	}
	return slices.EqualFunc(want, got, func(w, g string) bool { return w == "*" || w == g })
}

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}
