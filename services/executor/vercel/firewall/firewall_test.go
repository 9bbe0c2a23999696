package firewall

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway/broker"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func network(t *testing.T, yaml string, grants ...broker.Grant) sandbox.Network {
	t.Helper()
	doc, err := contract.Parse("job.yaml", []byte("steps: [{name: a, run: b}]\nagent_compute_contract: {execution_plane: {network: {"+yaml+"}}}"))
	require.NoError(t, err)
	p, err := policy.New(doc.Job.Contract.Execution.Network, nil, nil)
	require.NoError(t, err)
	return sandbox.Network{Policy: p, Grants: grants, Placeholders: map[string]string{"A": "for-a", "B": "for-b"}}
}

func TestWhatIsSent(t *testing.T) {
	const forbidden = `{"response":{"statusCode":403,"body":"triplane: the job's contract does not allow this request\n","contentType":"text/plain"}}`
	for yaml, want := range map[string]string{
		"initial: deny_all":                           `{"mode":"deny-all"}`,
		"initial: allow_all":                          `{"mode":"allow-all"}`,
		"allow: [a.test], deny: ['*.test']":           `{"mode":"deny-all"}`,
		"deny: [192.0.2.0/24, 'a.test:22']":           `{"mode":"deny-all"}`,
		"initial: allow_all, deny: [192.0.2.0/24]":    `{"allow":["*"],"subnets":{"deny":["192.0.2.0/24"]}}`,
		"allow: [{host: db.test, tls: passthrough}]":  `{"allow":["db.test"]}`,
		"allow: ['a.test:443']":                       `{"allow":{"a.test":[{"transform":[{"headers":{"Host":"a.test"}}]},` + forbidden + `]}}`,
		"allow: [192.0.2.0/24], deny: [192.0.2.9/32]": `{"allow":{"triplane.invalid":[` + forbidden + `]},"subnets":{"allow":["192.0.2.0/24"],"deny":["192.0.2.9/32"]}}`,
	} {
		p, err := Translate(network(t, yaml))
		require.NoError(t, err, yaml)
		text, err := json.Marshal(p)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(text), yaml)
	}
	p, err := Translate(sandbox.Network{})
	require.NoError(t, err)
	assert.Zero(t, p)
}

func TestWhatVercelCannotSayIsRefused(t *testing.T) {
	key := func(g broker.Grant) sandbox.Network {
		g.Name, g.Secret = "key", "s3cret"
		return network(t, "allow: [{host: a.test, paths: ['/*/x']}]", g)
	}
	for want, networks := range map[string][]sandbox.Network{
		"does not see ports": {network(t, "allow: ['a.test:5432']"), network(t, "allow: ['a.test:80']"), network(t, "allow: ['192.0.2.1:443']")},
		"reads no request":   {network(t, "allow: [{host: 192.0.2.1, methods: [GET]}]")},
		"only whole ranges": {
			network(t, "initial: allow_all, deny: [a.test]"), network(t, "allow: ['*.test'], deny: [a.test]"),
			network(t, "allow: [a.test], deny: [{host: a.test, methods: [PUT]}]"), network(t, "allow: [a.test], deny: ['192.0.2.1:443']"),
		},
		"only * and **":       {network(t, "allow: [{host: a.test, paths: ['/{a,b}']}]"), network(t, "allow: [{host: a.test, paths: ['/a/.*']}]")},
		"counts no requests":  {key(broker.Grant{Host: "a.test", Rate: broker.Rate{N: 1, Per: time.Minute}})},
		"only to HTTPS":       {key(broker.Grant{Host: "a.test:8443"}), key(broker.Grant{Host: "192.0.2.1"})},
		"no one pattern says": {key(broker.Grant{Host: "a.test", Paths: []string{"/x/*"}})},
	} {
		for _, n := range networks {
			_, err := Translate(n)
			require.ErrorIs(t, err, sandbox.ErrUnenforceable, want)
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

// request is one that a guest sends under some SNI.
type request struct {
	sni, method, target string
	header              http.Header
}

var patterns sync.Map

func holds(t vercelapi.Text, s string) bool {
	if t.Regex == "" {
		return t.Exact == s || t == vercelapi.Text{}
	}
	re, known := patterns.Load(t.Regex)
	if !known {
		re = regexp.MustCompile(t.Regex)
		patterns.Store(t.Regex, re)
	}
	return re.(*regexp.Regexp).MatchString(s)
}

func carries(pairs []vercelapi.Pair, values map[string][]string) bool {
	return !slices.ContainsFunc(pairs, func(p vercelapi.Pair) bool {
		for key, all := range values {
			if holds(p.Key, strings.ToLower(key)) && holds(p.Value, all[0]) {
				return false
			}
		}
		return true
	})
}

// send reads rules as Vercel's documentation does, and returns the headers that the server gets, or nil.
func (r request) send(rules []vercelapi.Rule) http.Header {
	header := http.Header{"Host": {r.sni}}
	for name, values := range r.header {
		header[name] = values
	}
	path, rawQuery, _ := strings.Cut(r.target, "?")
	query, _ := url.ParseQuery(rawQuery)
	for _, rule := range rules {
		m := rule.Match
		if !holds(m.Path, path) || len(m.Method) > 0 && !slices.Contains(m.Method, r.method) || !carries(m.Headers, header) || !carries(m.Query, query) {
			continue
		}
		if rule.Response != nil {
			return nil
		}
		for name, value := range rule.Transform[0].Headers {
			header.Set(name, value)
		}
		break
	}
	return header
}

func (r request) ask(host string) policy.Ask {
	path, _, _ := strings.Cut(r.target, "?")
	return policy.Ask{Use: policy.HTTP, Host: host, Port: 443, Request: policy.ReadRequest(r.method, path, r.header)}
}

func TestCredentialsGoWhereTheyShould(t *testing.T) {
	n := network(t, "allow: ['*.test']",
		broker.Grant{Name: "a", Secret: "secret-a", Host: "api.test", GuestEnv: "A", Paths: []string{"/v1/**"}},
		broker.Grant{Name: "b", Secret: "secret-b", Host: "api.test", GuestEnv: "B", Paths: []string{"/v1/**"}},
		broker.Grant{Name: "id", Secret: "7", Host: "api.test", Header: "X-Id: {secret}", Paths: []string{"/v1/**"}},
		broker.Grant{Name: "lent", Secret: "secret-a", Host: "lent.test", GuestEnv: "A", AnyHeader: true},
		broker.Grant{Name: "git", Secret: "pw", Host: "git.test", BasicUser: "u", GitReadOnly: true, Paths: []string{"/shop.git/**"}},
		broker.Grant{Name: "unreachable", Secret: "never-sent", Host: "other.example"})
	p, err := Translate(n)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(p), "never-sent")
	fetch := http.Header{"Content-Type": {"application/x-git-upload-pack-request"}}
	for _, c := range []struct {
		request
		want string
	}{
		{request{"api.test", "POST", "/v1/chat", nil}, "Bearer secret-a||7"},
		{request{"api.test", "GET", "/v1/@scope%2fname", http.Header{"Authorization": {"Bearer for-b"}}}, "Bearer secret-b||7"},
		{request{"api.test", "GET", "/v2/chat", nil}, "||"},
		{request{"api.test", "GET", "/v1/../admin", nil}, "||"},
		{request{"api.test", "TRACE", "/v1/chat", nil}, "||"},
		{request{"api.test", "GET", "/v1/chat", http.Header{"X-Original-Url": {"/admin"}}}, "||"},
		{request{"lent.test", "GET", "/", http.Header{"X-Api-Key": {"for-a"}}}, "|secret-a|"},
		{request{"lent.test", "GET", "/", nil}, "Bearer secret-a||"},
		{request{"git.test", "GET", "/shop.git/info/refs?service=git-upload-pack", nil}, "Basic dTpwdw==||"},
		{request{"git.test", "POST", "/shop.git/git-upload-pack", fetch}, "Basic dTpwdw==||"},
		{request{"git.test", "POST", "/shop.git/git-upload-pack?x=1", fetch}, "||"},
		{request{"git.test", "POST", "/shop.git/git-upload-pack", nil}, "||"},
		{request{"git.test", "GET", "/shop.git/info/refs?service=git-receive-pack", nil}, "refused"},
		{request{"git.test", "POST", "/shop.git/git-receive-p%61ck", nil}, "refused"},
	} {
		got := "refused"
		if h := c.send(p.Domains[c.sni]); h != nil {
			got = h.Get("Authorization") + "|" + h.Get("X-Api-Key") + "|" + h.Get("X-Id")
		}
		assert.Equal(t, c.want, got, c.request)
	}
}

func some[T any](most int, values ...T) *rapid.Generator[[]T] {
	return rapid.SliceOfN(rapid.SampledFrom(values), 0, most)
}

var (
	names   = []string{"a.test", "b.test", "x.a.test"}
	methods = some(2, "GET", "POST")
	globs   = some(2, "/v1/**", "/v1/x", "/v1/*", "/v1/*.json", "/v1/x/**", "/**", "/v2/**", "/**/x")
	rules   = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) contract.NetworkRule {
		host := rapid.SampledFrom(append([]string{"*.test", "*.a.test"}, names...)).Draw(t, "host")
		return contract.NetworkRule{Host: host, Methods: methods.Draw(t, "methods"), Paths: globs.Draw(t, "paths")}
	}), 0, 3)
	plainPaths  = []string{"/v1", "/v1/x", "/v1/y.json", "/v1/x/y", "/v2/x", "/admin"}
	craftyPaths = []string{
		"/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%2fadmin", "/v1/%252e%252e/admin", "/v1/..;/admin", `/v1/..\admin`, "/v1/x%2fy", "/v1/x%2f..",
		"//v1/x", "/v1/.", "/v1/.%20", "/v1/x%00.json", "/v1/x;.json", "/v1/x%3f.json", "/v1/x/git-receive-pack",
	}
)

func drawNetwork(t *rapid.T) sandbox.Network {
	terms := contract.Network{Allow: rules.Draw(t, "allow")}
	if rapid.IntRange(0, 4).Draw(t, "open") == 4 {
		terms.Initial = contract.AllowAll
	}
	for _, host := range some(1, "b.test", "*.a.test").Draw(t, "deny") {
		terms.Deny = append(terms.Deny, contract.NetworkRule{Host: host})
	}
	var step *contract.StepNetwork
	if rapid.Bool().Draw(t, "narrowed") {
		step = &contract.StepNetwork{Allow: rules.Draw(t, "step")}
	}
	p, err := policy.New(terms, step, some(1, names...).Draw(t, "granted"))
	require.NoError(t, err)
	for _, widens := range some(2, true, false).Draw(t, "changes") {
		if !widens {
			p = p.Narrow(contract.StepNetwork{Allow: rules.Draw(t, "narrow")})
		} else if p, err = p.Widen(some(2, names...).Draw(t, "widen")); err != nil {
			t.Fatal(err)
		}
	}
	key := broker.Grant{Name: "key", Secret: "s3cret", Host: "a.test", Methods: methods.Draw(t, "key methods"), Paths: globs.Draw(t, "key paths")}
	return sandbox.Network{Policy: p, Grants: []broker.Grant{key}, RefusePush: rapid.Bool().Draw(t, "no push")}
}

func everyRequest() (all []request) {
	for _, sni := range names {
		for _, path := range slices.Concat(plainPaths, craftyPaths) {
			for _, header := range []http.Header{nil, {"Host": {"b.test"}}, {"Host": {"evil.example"}}, {"X-Http-Method-Override": {"DELETE"}}} {
				all = append(all, request{sni, "GET", path, header}, request{sni, "POST", path, header})
			}
		}
	}
	return all
}

// The gateway is the reference: whichever of its entries Vercel goes by, it passes nothing that the gateway would
// not, and adds no secret where the gateway would not. Under the most specific, plain requests fare the same.
func TestVercelIsNeverWiderThanTheGateway(t *testing.T) {
	requests := everyRequest()
	rapid.Check(t, func(t *rapid.T) {
		n := drawNetwork(t)
		p, err := Translate(n)
		if err != nil {
			t.Skip(err)
		}
		if p.AllowAll {
			p.Domains = map[string][]vercelapi.Rule{"*": nil}
		}
		for _, r := range requests {
			var closest string
			for domain, rules := range p.Domains {
				if (contract.NetworkRule{Host: domain}).CoversHost(contract.NetworkRule{Host: r.sni}) {
					checkNoWider(t, n, r, r.send(rules))
					if closest != r.sni && (domain == r.sni || len(domain) > len(closest)) {
						closest = domain
					}
				}
			}
			passes := closest != "" && r.send(p.Domains[closest]) != nil
			if r.header == nil && slices.Contains(plainPaths, r.target) && passes != n.Policy.Judge(r.ask(r.sni)).Allows() {
				t.Fatalf("%v: Vercel passes it: %v, and the gateway differs", r, passes)
			}
		}
	})
}

func checkNoWider(t *rapid.T, n sandbox.Network, r request, arrived http.Header) {
	if arrived == nil {
		return
	}
	ask, key := r.ask(arrived.Get("Host")), n.Grants[0]
	switch {
	case !n.Policy.Judge(ask).Allows():
		t.Fatalf("%v reaches %s", r, ask.Host)
	case n.RefusePush && ask.Request.Pushes(r.target, r.header):
		t.Fatalf("%v is a push", r)
	case arrived.Get("Authorization") != "" && (ask.Host != key.Host || !ask.Request.Within(key.Methods, key.Paths).Allows()):
		t.Fatalf("%v gets the secret", r)
	}
}
