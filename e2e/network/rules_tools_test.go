//go:build tools && linux

package network

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/pkg/events"
)

// curl defines ask, which prints the status and the gateway's reason, if it gives one.
const curl = `ask() { curl -sS -o /dev/null -w '%{http_code} %header{triplane-denied}\n' "$@" | sed 's/ $//'; }` + "\n"

func TestToolAHostsOtherPortsStayClosed(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		s := siteIn(t, w)
		open, closed := s.servers.HTTPS("api.test", upstream.Text("open")), s.servers.HTTPS("api.test", upstream.Text("closed"))
		s.configure("")
		o := s.script(allow(open.Host), curl+"ask "+open.URL+"; ask "+closed.URL+"; curl -sS "+closed.URL+" >&2")
		o.prints("200", "403 not_allowed")
		assert.Contains(t, o.File("logs/main.stderr"), events.NetNotAllowed.Explain())
		assert.Empty(t, closed.Requests())
	})
}

func TestToolWildcardsAndDenyLists(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	deep := s.servers.HTTPS("a.b.pkg.test", upstream.Text("deep"))
	bare, denied := s.servers.Name("pkg.test", deep.Port), s.servers.Name("evil.pkg.test", deep.Port)
	s.configure("")
	plane := fmt.Sprintf(`network: {allow: ["*.pkg.test:%d"], deny: [evil.pkg.test]}`, deep.Port)
	o := s.script(plane, fmt.Sprintf("%sask %s; ask https://A.B.Pkg.Test.:%d; ask https://%s; ask https://%s", curl, deep.URL, deep.Port, bare, denied))
	o.prints("200", "200", "403 not_allowed", "403 deny_rule")
	assert.Len(t, deep.Requests(), 2)
}

func TestToolMethodsAndPaths(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api := s.servers.HTTPS("api.test", upstream.Text("hello"))
	s.configure("")
	plane := fmt.Sprintf("network: {allow: [%s], deny: [%s]}", rule(api, `methods: [GET], paths: ["/v1/**"]`), rule(api, `paths: ["/v1/admin/**"]`))
	o := s.script(plane, curl+"api="+api.URL+`
		ask "$api/%761/@scope%2Fname?q=a%20b"
		ask -X DELETE $api/v1/a
		ask $api/v2/a
		ask $api/v1/%61dmin/keys
		ask --path-as-is $api/v1/../v2/a
		ask --path-as-is $api/v1/%2e%2e/v2/a`)
	o.prints("200", "403 method_not_allowed", "403 path_not_allowed", "403 deny_rule", "403 ambiguous_path", "403 ambiguous_path")
	assert.Equal(t, []string{"GET /%761/@scope%2Fname?q=a%20b"}, api.Asked())
}

func TestToolARedirectIsJudgedAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	second := s.servers.HTTPS("second.test", upstream.Text("second"))
	first := s.servers.HTTPS("first.test", http.RedirectHandler(second.URL+"/loot", http.StatusFound))
	s.configure("")
	o := s.script(allow(first.Host), curl+"ask -L "+first.URL).prints("403 not_allowed")
	assert.Subset(t, o.verdicts(), []string{"allow https first.test rule", "deny https second.test not_allowed"})
	assert.Empty(t, second.Requests())
}

func TestToolDomainFrontingIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	front := s.servers.HTTPS("front.test", upstream.Text("hello"))
	hidden := s.servers.Name("hidden.test", front.Port)
	s.configure("")
	o := s.script(allow(front.Host), fmt.Sprintf(`%s
		ask --http2 -H 'Host: %[2]s' https://%[3]s
		ask --http1.1 -H 'Host: %[2]s' https://%[3]s
		ask --connect-to %[2]s:%[3]s -H 'Host: %[3]s' https://%[2]s
		ask --connect-to %[3]s:%[2]s https://%[3]s
		curl -sS -o /dev/null -w '%%{http_connect}\n' --proxy http://%[3]s https://%[2]s || true`, curl, hidden, front.Host))
	o.prints("403 host_mismatch", "403 host_mismatch", "403 host_mismatch", "403 host_mismatch", "403")
	assert.Empty(t, front.Requests())
	assert.True(t, slices.ContainsFunc(o.decisions(), func(d events.Decision) bool { return strings.HasPrefix(d.Claimed, "hidden.test") }))
}

func TestToolLiteralAddressesAndOtherResolversLeadNowhere(t *testing.T) {
	isolate(t, func(s site, _ *nameServer) {
		api := s.servers.HTTPS("api.test", upstream.Text("hello"))
		s.configure("")
		o := s.script(allow(api.Host), curl+`
			ask http://192.0.2.1/; ask https://198.51.100.1/; ask http://3221225985/
			ask --resolve `+api.Host+`:203.0.113.1 `+api.URL+`
			client lookup udp 203.0.113.53 stolen.test >/dev/null
			client lookup tcp 203.0.113.54 stolen.test >/dev/null
			ask 'http://[2001:db8::1]/' | grep -c -e '403 private_address' -e 000`)
		// No rule lists these, and being reserved is the first of their faults.
		o.prints("403 private_address", "403 private_address", "403 private_address", "403 host_mismatch", "1")
		assert.Empty(t, api.Requests())
		assert.Subset(t, o.verdicts(), []string{"deny http 192.0.2.1 private_address", "deny https 198.51.100.1 private_address"})
		var resolvers []string
		for _, d := range o.decisions() {
			assert.Equal(t, events.Deny, d.Verdict)
			if d.Host == "stolen.test" {
				resolvers = append(resolvers, d.Address)
			}
		}
		assert.Equal(t, []string{"203.0.113.53", "203.0.113.54"}, resolvers)
	})
}

func TestToolPassthroughKeepsTheServersCertificateAndIsARisk(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pinned, opened := s.servers.HTTPS("pinned.test", upstream.Text("hello")), s.servers.HTTPS("opened.test", upstream.Text("hello"))
	s.configure("")
	s.Write("bin/pin.pem", s.servers.CA())
	o := s.script(allow(rule(pinned, "tls: passthrough"), opened.Host), `
		pin() { curl -sS --cacert "$TRIPLANE_FILES/pin.pem" --capath /workspace "$@"; }
		pin `+pinned.URL+`; pin `+opened.URL+` || echo $?`)
	o.prints("hello", "60")
	assert.Equal(t, "allow tls pinned.test rule", o.verdicts()[0])
	assert.Contains(t, o.Risks(), "tls_passthrough")
	assert.Empty(t, opened.Requests())
}

func TestToolTheServersCertificateIsVerified(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	stranger := upstream.New(t).HTTPS("stranger.test", upstream.Text("hello"))
	other := s.servers.HTTPS("other.test", upstream.Text("hello"))
	misnamed := s.servers.Name("misnamed.test", other.Port)
	s.servers.Name("stranger.test", stranger.Port)
	s.configure("")
	o := s.script(allow(stranger.Host, misnamed), curl+"ask --insecure "+stranger.URL+"; ask https://"+misnamed)
	o.prints("502 upstream_certificate", "502 upstream_certificate")
	assert.Empty(t, append(stranger.Requests(), other.Requests()...))
}

func TestToolACompanyProxyCarriesTheTraffic(t *testing.T) {
	t.Parallel()
	s := newSite(t, harness.Unprivileged)
	api := s.servers.HTTPS("api.test", upstream.Text("hello"))
	proxy := s.startSquid("access_log stdio:" + s.Path("access.log"))
	s.configure("  proxy: " + proxy)
	s.script(allow(api.Host), curl+"ask "+api.URL+"; ask https://denied.test").prints("200", "403 not_allowed")
	s.Eventually("the proxy has logged the tunnel", func() bool { return strings.Contains(s.Read("access.log"), " CONNECT ") })
	assert.NotContains(t, s.Read("access.log"), "denied.test")
}

func TestToolAFloodIsSummarised(t *testing.T) {
	isolate(t, func(s site, _ *nameServer) {
		const flood = 2000
		o := s.script("", fmt.Sprintf("curl -s 'http://192.0.2.1/same?n=[1-%d]' >/dev/null", flood))
		counted := 0
		for _, d := range o.decisions() {
			counted += max(d.Count, 1)
		}
		assert.Equal(t, flood, counted)
		assert.Less(t, len(o.decisions()), 50)
	})
}

func TestToolAGuestsOwnServerWorksUnderDenyAll(t *testing.T) {
	t.Parallel()
	o := newSite(t).script("", `
		echo mine >/tmp/page; python3 -m http.server -d /tmp 80 >&2 &
		curl -s --retry 60 --retry-delay 1 --retry-connrefused http://localhost/page
		curl -sS http://127.0.0.1/page`)
	assert.Empty(t, o.prints("mine", "mine").decisions())
}
