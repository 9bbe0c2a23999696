package config

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/triplane-run/triplane/internal/address"
	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Gateway is how Triplane reaches other machines.
type Gateway struct {
	// Hosts are fixed answers for names. The operator vouches for these addresses.
	Hosts map[string]Address `json:"hosts"`
	// PrivateHosts are names and wildcards that may resolve to private addresses.
	PrivateHosts []string `json:"private_hosts"`
	// ExtraCAFile is trusted towards upstream servers, beside the system's authorities.
	ExtraCAFile string `json:"extra_ca_file"`
	// Proxy is the URL of a company proxy, and NoProxy lists what is reached without it.
	Proxy   string   `json:"proxy"`
	NoProxy []string `json:"no_proxy"`
}

// Private returns the names that these settings let lead to addresses that are not public.
func (g Gateway) Private() (names []contract.NetworkRule) {
	for name, at := range g.Hosts {
		if _, class := address.Classify(at.IP.Unmap()); class != address.Public {
			names = append(names, contract.NetworkRule{Host: name})
		}
	}
	for _, entry := range g.PrivateHosts {
		if rule, err := contract.ParseNetworkRule(entry); err == nil {
			names = append(names, rule)
		}
	}
	return names
}

func (c *checker) gateway() {
	g := &c.Gateway
	c.anchor("gateway.extra_ca_file", &g.ExtraCAFile)
	written := g.Hosts
	g.Hosts = make(map[string]Address, len(written))
	for _, host := range namesOf(written) {
		field := strictyaml.Key("gateway.hosts", host)
		name, err := contract.CanonicalHost(host)
		switch other, taken := g.Hosts[name]; {
		case err != nil || !taken:
		case other == written[host]:
			c.warn(field, "is a second way to write "+name, "keep one of the two")
		default:
			c.report(field, "is a second way to write "+name+", with another address", "keep one of the two")
		}
		c.reportAt(field, err)
		g.Hosts[name] = written[host]
	}
	for i, entry := range g.PrivateHosts {
		_, err := contract.ParseNetworkRule(entry)
		c.reportAt(strictyaml.Index("gateway.private_hosts", i), err)
	}
}

// Route is how a service itself reaches a URL, for a source or an action.
func (g Gateway) Route(target string) git.Route {
	route := git.Route{CAFile: g.ExtraCAFile}
	u, err := url.Parse(target)
	if err != nil {
		return route
	}
	host, _ := contract.CanonicalHost(u.Hostname())
	route.Address = g.Hosts[host].IP
	route.Direct = route.Address.IsValid()
	if g.Proxy != "" && !route.Direct {
		settings := httpproxy.Config{HTTPProxy: g.Proxy, HTTPSProxy: g.Proxy, NoProxy: strings.Join(g.NoProxy, ",")}
		if proxy, _ := settings.ProxyFunc()(u); proxy != nil {
			route.Proxy = g.Proxy
		}
		route.Direct = route.Proxy == ""
	}
	return route
}

// Address is an IP address.
type Address struct {
	IP netip.Addr `json:"-"`
}

// Set implements strictyaml.Scalar.
func (a *Address) Set(text string) (err error) {
	if a.IP, err = netip.ParseAddr(text); err != nil {
		return strictyaml.Problem{Message: strictyaml.Quote(text) + " is not an IP address", Fix: "write one such as 10.0.0.7, with no port"}
	}
	return nil
}

// Pattern is a regular expression.
type Pattern struct {
	Regexp *regexp.Regexp `json:"-"`
}

// Set implements strictyaml.Scalar.
func (p *Pattern) Set(text string) (err error) {
	if slip := strictyaml.Backspace(text); slip != nil {
		return *slip // it would redact nothing
	}
	if p.Regexp, err = regexp.Compile(text); err == nil && p.Regexp.MatchString("") {
		return strictyaml.Problem{Message: "the pattern matches empty text", Fix: "make it need at least one character"}
	}
	return err
}

// Patterns returns those of Redact.
func (c *Config) Patterns() []*regexp.Regexp {
	var patterns []*regexp.Regexp
	for _, p := range c.Redact {
		if p.Regexp != nil {
			patterns = append(patterns, p.Regexp)
		}
	}
	return patterns
}
