package policy_test

import (
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

func rules(t testing.TB, entries ...string) []contract.NetworkRule {
	var list []contract.NetworkRule
	for _, entry := range entries {
		r, err := contract.ParseNetworkRule(entry)
		require.NoError(t, err)
		list = append(list, r)
	}
	return list
}

func build(t testing.TB, n contract.Network, step *contract.StepNetwork, granted ...string) policy.Policy {
	p, err := policy.New(n, step, granted)
	require.NoError(t, err)
	return p
}

func connect(host string, port uint16) policy.Ask {
	return policy.Ask{Use: policy.Connect, Host: host, Port: port}
}

func resolved(addr string, vouch policy.Vouch) policy.Ask {
	return policy.Ask{Use: policy.Connect, Host: "a.test", Port: 443, Addr: netip.MustParseAddr(addr), Vouch: vouch}
}

func get(path string) policy.Ask {
	return policy.Ask{Use: policy.HTTP, Host: "a.test", Port: 443, Request: policy.ReadRequest(http.MethodGet, path, nil)}
}

func TestNothingListedIsDenied(t *testing.T) {
	for _, p := range []policy.Policy{{}, build(t, contract.Network{Allow: []contract.NetworkRule{{}}}, nil)} {
		for use := range policy.Lookup + 1 {
			assert.Equal(t, events.NetNotAllowed, p.Judge(policy.Ask{Use: use, Host: "a.test", Port: 443}))
		}
	}
}

func TestHostsAndPorts(t *testing.T) {
	p := build(t, contract.Network{
		Allow: rules(t, "a.test", "*.wild.test", "db.test:5432", "8.8.8.0/24"),
		Deny:  rules(t, "bad.wild.test", "a.test:80", "8.8.8.8"),
	}, nil)
	for _, c := range []struct {
		host string
		port uint16
		want events.NetworkReason
	}{
		{"a.test", 443, events.NetRule}, {"a.test", 80, events.NetDenyRule}, {"a.test", 8443, events.NetNotAllowed},
		{"x.a.test", 443, events.NetNotAllowed}, {"x.y.wild.test", 80, events.NetRule}, {"wild.test", 443, events.NetNotAllowed},
		{"notwild.test", 443, events.NetNotAllowed}, {"bad.wild.test", 443, events.NetDenyRule},
		{"db.test", 5432, events.NetRule}, {"db.test", 443, events.NetNotAllowed},
		{"8.8.8.255", 443, events.NetRule}, {"8.8.9.0", 443, events.NetNotAllowed}, {"8.8.8.8", 443, events.NetDenyRule},
	} {
		assert.Equal(t, c.want, p.Judge(connect(c.host, c.port)), "%s:%d", c.host, c.port)
	}
	assert.True(t, p.Judge(policy.Ask{Use: policy.Lookup, Host: "db.test"}).Allows())
	assert.True(t, p.Judge(policy.Ask{Use: policy.Lookup, Host: "a.test"}).Allows())
	for _, addr := range []string{"8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::808:808"} {
		assert.Equal(t, events.NetDenyRule, p.Judge(resolved(addr, policy.Fixed)), addr)
	}
	assert.True(t, p.OnlyByWildcard("x.wild.test"))
	assert.False(t, p.OnlyByWildcard("a.test"))
}

func TestStepsGrantsAndNarrowing(t *testing.T) {
	n := contract.Network{Initial: contract.AllowAll, Deny: rules(t, "denied.test")}
	assert.Equal(t, events.NetAllowAll, build(t, n, nil).Judge(policy.Ask{Use: policy.Opaque, Host: "any.test", Port: 22}))
	assert.False(t, build(t, n, nil).OnlyByWildcard("any.test"))

	p := build(t, n, &contract.StepNetwork{Allow: rules(t, "a.test")}, "extra.test", "denied.test")
	for host, want := range map[string]events.NetworkReason{
		"a.test": events.NetAllowAll, "b.test": events.NetNotInStep, "extra.test": events.NetGranted, "denied.test": events.NetDenyRule,
	} {
		assert.Equal(t, want, p.Judge(connect(host, 443)), host)
	}
	narrowed := p.Narrow(contract.StepNetwork{Allow: rules(t, "a.test", "b.test")})
	for host, want := range map[string]bool{"a.test": true, "b.test": false, "extra.test": false} {
		assert.Equal(t, want, narrowed.Judge(connect(host, 443)).Allows(), host)
	}
}

func TestWideningGivesBackNoMoreThanTheContractOrAGrant(t *testing.T) {
	n := contract.Network{Allow: rules(t, "a.test", "b.test", "c.test", "denied.test"), Deny: rules(t, "denied.test")}
	n.Allow[2].Methods = []string{"GET"}
	shut := build(t, n, &contract.StepNetwork{Allow: rules(t, "a.test")}, "extra.test").Narrow(contract.StepNetwork{})
	p, err := shut.Widen([]string{"b.test", "c.test", "extra.test", "beyond.test", "denied.test"})
	require.NoError(t, err)
	for host, want := range map[string]bool{"a.test": false, "b.test": true, "extra.test": true, "beyond.test": false, "denied.test": false} {
		assert.Equal(t, want, p.Judge(connect(host, 443)).Allows(), host)
		assert.False(t, p.Narrow(contract.StepNetwork{}).Judge(connect(host, 443)).Allows(), host)
	}
	for method, want := range map[string]bool{"GET": true, "POST": false} {
		request := policy.ReadRequest(method, "/", nil)
		assert.Equal(t, want, p.Judge(policy.Ask{Use: policy.HTTP, Host: "c.test", Port: 443, Request: request}).Allows(), method)
	}
}

func TestUnreadBytesNeedRulesThatNeedNoReading(t *testing.T) {
	open := contract.NetworkRule{Host: "a.test", Ports: []uint16{8443}}
	pinned, paths := open, open
	pinned.TLS, paths.Paths = contract.Passthrough, []string{"/**"}
	one := func(r contract.NetworkRule) []contract.NetworkRule { return []contract.NetworkRule{r} }
	for name, c := range map[string]struct {
		policy              policy.Policy
		opaque, passthrough bool
	}{
		"port":           {build(t, contract.Network{Allow: one(open)}, nil), true, false},
		"allow_all":      {build(t, contract.Network{Initial: contract.AllowAll}, nil), true, false},
		"pinned":         {build(t, contract.Network{Allow: one(pinned)}, &contract.StepNetwork{Allow: one(open)}), true, true},
		"allowed paths":  {build(t, contract.Network{Allow: one(paths)}, nil), false, false},
		"denied paths":   {build(t, contract.Network{Allow: one(pinned), Deny: one(paths)}, nil), false, false},
		"step has paths": {build(t, contract.Network{Allow: one(pinned)}, &contract.StepNetwork{Allow: one(paths)}), false, false},
	} {
		assert.Equal(t, c.opaque, c.policy.Judge(policy.Ask{Use: policy.Opaque, Host: "a.test", Port: 8443}).Allows(), name)
		assert.Equal(t, c.passthrough, c.policy.Judge(policy.Ask{Use: policy.Passthrough, Host: "a.test", Port: 8443}).Allows(), name)
	}
}

func TestReservedAddresses(t *testing.T) {
	p := build(t, contract.Network{Initial: contract.AllowAll, Allow: rules(t, "0.0.0.0/0", "::/0")}, nil)
	denied := func(addr string) {
		assert.Equal(t, events.NetPrivateAddress, p.Judge(resolved(addr, policy.Unvouched)), addr)
		assert.Equal(t, events.NetPrivateAddress, p.Judge(connect(addr, 443)), addr)
	}
	for _, edges := range [][2]string{
		{"0.0.0.0", "0.255.255.255"}, {"10.0.0.0", "10.255.255.255"}, {"100.64.0.0", "100.127.255.255"},
		{"127.0.0.0", "127.255.255.255"}, {"168.63.129.16", "168.63.129.16"}, {"169.254.0.0", "169.254.255.255"},
		{"172.16.0.0", "172.31.255.255"}, {"192.0.0.0", "192.0.0.255"}, {"192.0.2.0", "192.0.2.255"},
		{"192.88.99.0", "192.88.99.255"}, {"192.168.0.0", "192.168.255.255"}, {"198.18.0.0", "198.19.255.255"},
		{"198.51.100.0", "198.51.100.255"}, {"203.0.113.0", "203.0.113.255"}, {"224.0.0.0", "255.255.255.255"},
		{"2001::", "2001:1ff:ffff:ffff:ffff:ffff:ffff:ffff"}, {"2001:db8::", "2001:db8:ffff:ffff:ffff:ffff:ffff:ffff"},
		{"2002::", "2002:ffff:ffff:ffff:ffff:ffff:ffff:ffff"},
	} {
		denied(edges[0])
		denied(edges[1])
		for _, outside := range []netip.Addr{netip.MustParseAddr(edges[0]).Prev(), netip.MustParseAddr(edges[1]).Next()} {
			assert.True(t, !outside.IsValid() || p.Judge(resolved(outside.String(), policy.Unvouched)).Allows(), outside)
		}
	}
	for _, addr := range strings.Fields(`:: ::1 fc00:: fdff::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 100::1 3fff::1 4000:: 1fff::1
		::ffff:127.0.0.1 ::ffff:169.254.169.254 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::169.254.169.254 64:ff9b:1::808:808 2002:7f00:1::`) {
		denied(addr)
	}
	assert.True(t, p.Judge(resolved("64:ff9b::8.8.8.8", policy.Unvouched)).Allows())
}

func TestVouching(t *testing.T) {
	for _, c := range []struct {
		addr, entry string
		vouch       policy.Vouch
		want        bool
	}{
		{"10.0.0.7", "10.0.0.0/24", policy.Unvouched, true},
		{"10.0.0.7", "10.0.0.0/24:22", policy.Unvouched, false},
		{"10.0.1.7", "10.0.0.0/24", policy.Unvouched, false},
		{"10.0.0.7", "b.test", policy.MayBePrivate, true},
		{"169.254.1.1", "b.test", policy.MayBePrivate, false},
		{"169.254.169.254", "169.254.0.0/16", policy.MayBePrivate, false},
		{"100.100.100.200", "100.64.0.0/10", policy.MayBePrivate, false},
		{"fd00:ec2::254", "fd00:ec2::/64", policy.MayBePrivate, false},
		{"169.254.169.254", "169.254.169.254", policy.Unvouched, true},
		{"192.0.2.1", "b.test", policy.Fixed, true},
		{"0.0.0.0", "0.0.0.0", policy.Fixed, false},
	} {
		p := build(t, contract.Network{Allow: rules(t, "a.test", c.entry)}, &contract.StepNetwork{Allow: rules(t, "a.test")})
		assert.Equal(t, c.want, p.Judge(resolved(c.addr, c.vouch)).Allows(), "%+v", c)
	}
}

func TestOwn(t *testing.T) {
	listeners := []netip.AddrPort{netip.MustParseAddrPort("0.0.0.0:7000"), netip.MustParseAddrPort("10.0.0.9:4222")}
	local := []netip.Addr{netip.MustParseAddr("10.0.0.2")}
	for dst, want := range map[string]bool{
		"127.8.8.8:7000": true, "[::1]:7000": true, "0.0.0.0:7000": true, "10.0.0.2:7000": true, "[::ffff:10.0.0.2]:7000": true,
		"[64:ff9b::a00:2]:7000": true, "10.0.0.9:4222": true, "10.0.0.3:7000": false, "127.0.0.1:7001": false,
	} {
		assert.Equal(t, want, policy.Own(netip.MustParseAddrPort(dst), listeners, local), dst)
	}
}

func pathPolicies(t testing.TB) (allowsV1, deniesAdmin policy.Policy) {
	return build(t, contract.Network{Allow: []contract.NetworkRule{{Host: "a.test", Paths: []string{"/v1/**", "/one/*"}}}}, nil),
		build(t, contract.Network{Initial: contract.AllowAll, Deny: []contract.NetworkRule{{Host: "a.test", Paths: []string{"/admin/**", "/p/*/key"}}}}, nil)
}

func TestPaths(t *testing.T) {
	allowsV1, deniesAdmin := pathPolicies(t)
	for want, paths := range map[events.NetworkReason]string{
		events.NetRule: `/v1 /v1/ /v1/a/b /%76%31/a /v1/a%2Fb /v1//a /v1/a;b /v1/a...b /v1/.well-known /v1/100%25 /v1/%C3%A9 /one/a`,
		events.NetPath: `/ /v10 /V1/a //v1/a /v1%2Fa /v1;x/a /one/a/b`,
		events.NetAmbiguousPath: `/v1/../a /v1/./a /v1/%2e%2E/a /v1/..%2fa /v1/%252e%252e/a /v1/..;/a /v1/..\a /v1/..%5Ca /v1/..%20/a
			/v1/a%00 /v1/%c0%ae%c0%ae/a /v1/%u002e /v1/..#/a /one/a%2Fb /one/a\b *`,
	} {
		for path := range strings.FieldsSeq(paths) {
			assert.Equal(t, want, allowsV1.Judge(get(path)), path)
		}
	}
	for path := range strings.FieldsSeq(`/admin /ADMIN/x //admin/x /%61dmin /%2561dmin /admin;x/y /admin%2Fx /\admin /x/../admin
		/admin#x /admin%3Fx /p/a/key/ /p/a%2Fb/key;x`) {
		assert.False(t, deniesAdmin.Judge(get(path)).Allows(), path)
	}
	assert.True(t, deniesAdmin.Judge(get("/administer/a%2Fb")).Allows())

	rewritten := get("/")
	rewritten.Request = policy.ReadRequest(http.MethodGet, "/", http.Header{"X_original_url": {"/admin"}})
	assert.Equal(t, events.NetAmbiguousPath, deniesAdmin.Judge(rewritten))
}

func TestEntryAllowsItsHost(t *testing.T) {
	for _, host := range []string{"a.test", "8.8.8.8", "2606:4700::1"} {
		for _, port := range []uint16{80, 443, 5432} {
			p := build(t, contract.Network{Allow: rules(t, policy.Entry(host, port))}, nil)
			assert.True(t, p.Judge(connect(host, port)).Allows(), policy.Entry(host, port))
		}
	}
}

// FuzzPaths compares the rules with a server that decodes and cleans a path.
func FuzzPaths(f *testing.F) {
	for _, seed := range []string{"/v1/a", "/v1/%2e%2e/admin", "//admin;x", "/v1/a%252Fb"} {
		f.Add(seed)
	}
	allowsV1, deniesAdmin := pathPolicies(f)
	f.Fuzz(func(t *testing.T, written string) {
		allowed, notDenied := allowsV1.Judge(get(written)).Allows(), deniesAdmin.Judge(get(written)).Allows()
		decoded, err := url.PathUnescape(written)
		if err != nil {
			return
		}
		served := path.Clean(decoded) + "/"
		require.False(t, allowed && !strings.HasPrefix(served, "/v1/") && !strings.HasPrefix(served, "/one/"), served)
		require.False(t, notDenied && strings.HasPrefix(served, "/admin/"), served)
	})
}

func TestOnlyHarmlessAddressesAreSuggested(t *testing.T) {
	for host, want := range map[string]bool{
		"10.1.2.3": true, "192.0.2.7": true, "fd12::1": true,
		"db.test": false, "169.254.169.254": false, "fd00:ec2::254": false, "64:ff9b::a9fe:a9fe": false, "224.0.0.1": false,
	} {
		assert.Equal(t, want, policy.WorthListing(host), host)
	}
}
