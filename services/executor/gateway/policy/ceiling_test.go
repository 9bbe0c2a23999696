package policy_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// The world is small, so that rules and requests often meet. Its addresses are only judged, never dialled.
var (
	someNames     = []string{"a.test", "b.a.test", "c.b.a.test", "ba.test"}
	someAddresses = []string{"8.8.8.8", "10.1.2.3", "127.0.0.1", "169.254.169.254", "169.254.1.1", "2606:4700::1", "fd00::1", "64:ff9b::a01:203"}
	someHosts     = append([]string{
		"*.test", "*.a.test", "*.b.a.test", "0.0.0.0/0", "0.0.0.0/1", "8.8.8.0/24", "10.0.0.0/8", "10.1.2.3/32", "127.0.0.1/32",
		"169.254.0.0/16", "169.254.169.254/32", "::/0", "2606::/16", "fd00::/8", "64:ff9b::/96",
	}, someNames...)
	somePorts   = []uint16{80, 443, 5432}
	someMethods = []string{http.MethodGet, http.MethodPost}
	someFolders = []string{"a", "b", "ab", "*", "**", "a*", "?", "{a,b/a}", "[ab]", "[^a]", ""}
	somePaths   = []string{"/", "/a", "/b", "/ab", "/a/", "/a/a", "/a/b", "/b/a", "/ab/a", "/a/b/a", "/b/a/b", "/a/a/", "/a%2Fb", "/a;x/b"}
)

func some[T any](t *rapid.T, from []T) []T {
	return append([]T(nil), rapid.SliceOfN(rapid.SampledFrom(from), 0, 2).Draw(t, "some")...)
}

var anyGlob = rapid.Map(rapid.SliceOfN(rapid.SampledFrom(someFolders), 1, 3), func(folders []string) string { return "/" + strings.Join(folders, "/") })

var anyRule = rapid.Custom(func(t *rapid.T) contract.NetworkRule {
	r := contract.NetworkRule{Host: rapid.SampledFrom(someHosts).Draw(t, "host"), Ports: some(t, somePorts)}
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 2:
		r.Methods, r.Paths = some(t, someMethods), append([]string(nil), rapid.SliceOfN(anyGlob, 0, 2).Draw(t, "paths")...)
	case 3:
		r.TLS = contract.Passthrough
	}
	return r
})

func everyAsk() (asks []policy.Ask) {
	var targets []policy.Ask
	for _, host := range append(someAddresses, someNames...) {
		targets = append(targets, policy.Ask{Host: host})
	}
	for _, addr := range someAddresses {
		targets = append(targets, policy.Ask{Host: "b.a.test", Addr: netip.MustParseAddr(addr)})
	}
	for _, ask := range targets {
		for _, ask.Port = range somePorts {
			for _, ask.Use = range []policy.Use{policy.Opaque, policy.Passthrough, policy.Connect, policy.Lookup} {
				asks = append(asks, ask)
			}
			for _, path := range []string{"/a", "/a/b", "/b"} {
				for _, method := range someMethods {
					ask.Use, ask.Request = policy.HTTP, policy.ReadRequest(method, path, nil)
					asks = append(asks, ask)
				}
			}
		}
	}
	return asks
}

func plainJob(n contract.Network) contract.Job {
	return contract.Job{Contract: &contract.Contract{
		Control: contract.ControlPlane{PauseBefore: []contract.Pause{contract.ScopeExpansion}}, Execution: contract.ExecutionPlane{Network: n},
	}}
}

// widest returns all that the ceiling lets one job have, out of many tries.
func widest(t *rapid.T, most *ceiling.Ceiling) (n contract.Network, granted []string) {
	admits := func(n contract.Network) bool { return most.Judge(ceiling.Request{Job: plainJob(n)}) == nil }
	if rapid.Bool().Draw(t, "asks for all") && admits(contract.Network{Initial: contract.AllowAll}) {
		n.Initial = contract.AllowAll
	}
	for _, r := range rapid.SliceOfN(anyRule, 30, 30).Draw(t, "rules") {
		if admits(contract.Network{Allow: []contract.NetworkRule{r}}) {
			n.Allow = append(n.Allow, r)
		}
	}
	job, record := most.Apply(plainJob(n))
	for _, host := range append(some(t, someNames), some(t, someAddresses)...) {
		port := rapid.SampledFrom(append(somePorts, 0)).Draw(t, "port")
		if entry := ceiling.Grantable(record, events.Blocked{Port: port, Allow: policy.Entry(host, port)}); entry != "" {
			granted = append(granted, entry)
		}
	}
	return job.Contract.Execution.Network, granted
}

func TestWhateverAnAdmittedNetworkReachesTheCeilingReaches(t *testing.T) {
	asks, reached := everyAsk(), 0
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.IntRange(0, 3).Draw(t, "allow_all") == 3
		outer := contract.Network{Allow: rapid.SliceOfN(anyRule, 0, 5).Draw(t, "allow"), Deny: rapid.SliceOfN(anyRule, 0, 1).Draw(t, "deny")}
		if all {
			outer.Initial = contract.AllowAll
		}
		inner, granted := widest(t, &ceiling.Ceiling{Network: ceiling.Network{AllowAll: &all, Allow: outer.Allow, Deny: outer.Deny}})
		job, err := policy.New(inner, nil, granted)
		require.NoError(t, err)
		most, err := policy.New(outer, nil, nil)
		require.NoError(t, err)
		for _, ask := range asks {
			if !job.Judge(ask).Allows() {
				continue
			}
			if reached++; !most.Judge(ask).Allows() {
				t.Fatalf("%+v passes %+v with %v, and not the ceiling", ask, inner, granted)
			}
		}
	})
	assert.Greater(t, reached, len(asks), "too little was admitted to show anything")
}

func TestWhateverAnAdmittedPathMatchesTheCeilingsMatches(t *testing.T) {
	rule := func(glob string) []contract.NetworkRule {
		return []contract.NetworkRule{{Host: "a.test", Paths: []string{glob}}}
	}
	matched := 0
	rapid.Check(t, func(t *rapid.T) {
		outer := anyGlob.Draw(t, "outer")
		most := ceiling.Ceiling{Network: ceiling.Network{Allow: rule(outer)}}
		for _, inner := range rapid.SliceOfN(anyGlob, 40, 40).Draw(t, "inner") {
			if most.Judge(ceiling.Request{Job: plainJob(contract.Network{Allow: rule(inner)})}) != nil {
				continue
			}
			for _, path := range somePaths {
				if request := get(path).Request; request.Within(nil, []string{inner}).Allows() {
					matched++
					require.True(t, request.Within(nil, []string{outer}).Allows(), "%s matches %s, and not %s", path, inner, outer)
				}
			}
		}
	})
	assert.Positive(t, matched)
}
