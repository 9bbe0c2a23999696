package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/net/http/httpguts"

	"github.com/triplane-run/triplane/internal/jobmark"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// Grant lets one job use one secret. It never widens the network: the host must be allowed too.
type Grant struct {
	Name string
	// Secret is used without the white space around it.
	Secret string
	// Host is host, which means ports 80 and 443, or host:port.
	Host string
	// Methods and Paths are as in a network rule. None means any.
	Methods, Paths []string
	// Header is "Name: value" with {secret} in the value. The default is "Authorization: Bearer {secret}".
	Header string
	// BasicUser, in place of Header, sends the secret as this user's password.
	BasicUser string
	// AnyHeader puts the secret in place of the placeholder, in whichever headers carry that. Header
	// serves only a request in which none does.
	AnyHeader bool
	// GuestEnv, if set, is a variable that holds a placeholder in the guest.
	GuestEnv string
	// Rate, unless zero, bounds the requests that get the secret.
	Rate Rate
	// PlainHTTP lets the secret travel without TLS.
	PlainHTTP bool
	// GitReadOnly lets the secret serve GET, HEAD and git's fetch, and nothing else.
	GitReadOnly bool
}

// Rate is at most N requests in any period of length Per.
type Rate struct {
	N   int
	Per time.Duration
}

const secretMark = "{secret}"

// Validate says what is wrong with the grant. Its error never holds the secret.
func (g Grant) Validate() error {
	_, err := prepare(g)
	return err
}

// Sent returns the requests that the grant is for, and the header that they get.
func (g Grant) Sent() (scope contract.NetworkRule, header, value string, err error) {
	p, err := prepare(g)
	if err != nil {
		return scope, "", "", err
	}
	return contract.NetworkRule{Host: p.host, Ports: p.ports, Methods: p.Methods, Paths: p.Paths}, p.header, p.value, nil
}

// Under reports whether a policy lets anything through to the grant's host.
func (g Grant) Under(p policy.Policy) bool {
	scope, _, _, err := g.Sent()
	return err == nil && p.Judge(policy.Ask{Use: policy.Lookup, Host: scope.Host}).Allows()
}

// grant is a Grant in the form in which requests are compared with it.
type grant struct {
	Grant
	host          string
	ports         []uint16
	header, value string
	*account
}

// account is the part of a grant that outlives it. It holds no secret.
type account struct {
	placeholder string
	// uses are the times of the requests that count against the rate, oldest first.
	uses []time.Time
}

func prepare(from Grant) (*grant, error) {
	g := &grant{Grant: from, account: &account{placeholder: jobmark.Placeholder + rand.Text()}}
	g.Secret = strings.TrimSpace(g.Secret)
	if err := cmp.Or(g.readScope(), g.readHeader()); err != nil {
		return nil, fmt.Errorf("credential %q: %w", g.Name, err)
	}
	return g, nil
}

func (g *grant) readScope() error {
	rule, err := contract.ParseNetworkRule(g.Host)
	if err != nil {
		return fmt.Errorf("host: %w", err)
	}
	g.host, g.ports = rule.Host, rule.Ports
	if g.ports == nil {
		g.ports = []uint16{80, 443}
	}
	if prefix, ok := rule.Prefix(); ok && prefix.IsSingleIP() {
		g.host = prefix.Addr().String()
	}
	if strings.ContainsAny(g.host, "*/") {
		return fmt.Errorf("host: %q is many hosts; name the one that may have the secret", g.Host)
	}
	g.Methods = slices.Clone(g.Methods)
	for i, method := range g.Methods {
		g.Methods[i] = strings.ToUpper(method)
	}
	for _, glob := range g.Paths {
		if !strings.HasPrefix(glob, "/") || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("paths: %q is not a glob of URL paths; write it like /v1/**", glob)
		}
	}
	if g.Rate != (Rate{}) && (g.Rate.N <= 0 || g.Rate.Per <= 0) {
		return errors.New("rate: both the count and the period must be above zero; write it like 60/m")
	}
	return nil
}

func (g *grant) readHeader() error {
	name, value, _ := strings.Cut(cmp.Or(g.Header, "Authorization: Bearer "+secretMark), ":")
	g.header = http.CanonicalHeaderKey(name)
	g.value = strings.ReplaceAll(strings.TrimSpace(value), secretMark, g.Secret)
	switch {
	case g.Secret == "":
		return errors.New("the secret is empty; check the variable or file that it comes from")
	case g.BasicUser != "" && g.Header != "":
		return errors.New("header and basic_user are both set; remove one")
	case strings.Contains(g.BasicUser, ":"):
		return errors.New("basic_user: a user name cannot hold a colon")
	case g.BasicUser != "":
		g.value = "Basic " + g.basicToken()
	case !httpguts.ValidHeaderFieldName(name) || !strings.Contains(value, secretMark):
		return errors.New(`header: write it like "X-Api-Key: {secret}"`)
	case !httpguts.ValidHeaderFieldValue(g.value):
		return errors.New("the secret holds a line break or a control character, which a header cannot carry")
	}
	return nil
}

func (g *grant) basicToken() string {
	return base64.StdEncoding.EncodeToString([]byte(g.BasicUser + ":" + g.Secret))
}

// substitutes returns the headers that carry the placeholder, with the secret in its place.
func (g *grant) substitutes(header http.Header) http.Header {
	if !g.AnyHeader {
		return nil
	}
	swap := func(text string) string { return strings.ReplaceAll(text, g.placeholder, g.Secret) }
	changed := &http.Request{Header: http.Header{}}
	for name, values := range header {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, g.placeholder) }) {
			for _, value := range values {
				changed.Header.Add(name, swap(value))
			}
		}
	}
	if user, password, _ := (&http.Request{Header: header}).BasicAuth(); strings.Contains(user+":"+password, g.placeholder) {
		changed.SetBasicAuth(swap(user), swap(password))
	}
	return changed.Header
}

func (g *grant) addTo(header http.Header) {
	if changed := g.substitutes(header); len(changed) > 0 {
		maps.Copy(header, changed)
		return
	}
	header.Set(g.header, g.value)
}

// wait returns how long it is until the rate allows another request.
func (g *grant) wait(now time.Time) time.Duration {
	for len(g.uses) > 0 && now.Sub(g.uses[0]) >= g.Rate.Per {
		g.uses = g.uses[1:]
	}
	if g.Rate.N == 0 || len(g.uses) < g.Rate.N {
		return 0
	}
	return g.uses[0].Add(g.Rate.Per).Sub(now)
}
