//go:build linux

package network

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
)

func TestAnEmptyAllowListDeniesEverything(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api := s.servers.HTTPS("api.test", upstream.Text("hello"))
	s.configure("")
	script := "client get " + api.URL
	for _, plane := range []string{"", "network: {}", "network: {allow: null}", "network: {allow: []}", "network: {initial: restricted}", "network: {initial: deny-all}"} {
		s.script(plane, script).prints("403 not_allowed")
	}
	s.Write("job.yaml", s.job(allow(""), "steps: [{"+sh(script)+"}]"))
	assert.Contains(t, s.Run("run", "job.yaml").Exits(2).Stderr, "allow[0]")
	assert.Empty(t, api.Requests())
	s.script(allow(api.Host), script).prints("200 hello")
	s.script("network: {initial: allow-all}", script).prints("200 hello")
}

func TestDenialsAreEvidenceUnderDenyAll(t *testing.T) {
	isolate(t, func(_ site, _ *nameServer) {
		harness.EachUser(t, func(t *testing.T, w *harness.World) {
			s := siteIn(t, w)
			s.Write("job.yaml", s.job("", fmt.Sprintf("steps: [{name: main, %s}, {name: hasty, %s}, {name: quiet, run: 'true'}]",
				sh("client get 'https://denied.test/a?password=hunter'$((1+1))"), sh("exec client send tcp 192.0.2.7:5432 hello"))))
			result := s.Run("run", "job.yaml").Exits(0)
			assert.Contains(t, result.Stdout+result.Stderr, `execution_plane.network.allow: ["denied.test"]`)
			assert.Contains(t, result.Stdout+result.Stderr, `execution_plane.network.allow: ["192.0.2.7:5432"]`)

			o := s.onlyJob()
			var seen []string
			for _, d := range o.prints("403 not_allowed").decisions() {
				assert.False(t, d.Time.IsZero())
				seen = append(seen, fmt.Sprintf("%s %s %s:%d %s %s %s", d.Step, d.Verdict, d.Host, d.Port, d.Method, d.Path, d.Reason))
			}
			assert.Equal(t, []string{
				"main deny denied.test:0   not_allowed", "main deny denied.test:443 GET /a not_allowed", "hasty deny 192.0.2.7:5432   private_address",
			}, slices.Compact(seen))
			assert.NotEmpty(t, o.Run.Blocked)
			lacks(t, "the evidence", o.text("."), "hunter2")
		})
	})
}

func TestAStepNarrowsTheContract(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	registry, model := s.servers.HTTPS("registry.test", upstream.Text("package")), s.servers.HTTPS("model.test", upstream.Text("answer"))
	s.configure("")
	both := sh("client get " + registry.URL + " " + model.URL)
	o := s.succeed(s.job(allow(registry.Host, model.Host), fmt.Sprintf(`
setup: [{name: install, %[1]s, network: [%q]}]
steps: [{name: agent, %[1]s, network: [%[3]q]}, {name: offline, %[1]s, network: deny_all}, {name: whole, %[1]s}]
checks: [{name: check, %[1]s}]`, both, registry.Host, model.Host)))
	for step, want := range map[string]string{
		"install": "200 package\n403 not_in_step\n", "agent": "403 not_in_step\n200 answer\n", "whole": "200 package\n200 answer\n",
		"offline": "403 not_in_step\n403 not_in_step\n", "check": "403 not_in_step\n403 not_in_step\n",
	} {
		assert.Equal(t, want, o.File("logs/"+step+".stdout"), step)
	}
	for _, b := range o.status.Blocked {
		assert.Equal(t, b.Step == "check", b.OfflineCheck, b.Step)
	}
	assert.Contains(t, s.Run("status", o.status.ID).Stdout, "checks default to deny_all")
	assert.Len(t, registry.Requests(), 2)
	assert.Len(t, model.Requests(), 2)
}

func TestOnlyAnAllowedConnectionCausesALookup(t *testing.T) {
	isolate(t, func(s site, names *nameServer) {
		s.servers.Start(upstream.Site{Name: "api.test", Port: 443, Handler: upstream.Text("hello")})
		o := s.script(allow("api.test", "unused.test", "127.0.0.1/32"), `
			client get https://api.test/ https://denied.test/ https://c3RvbGVu.api.test/
			client lookup udp 192.0.2.53 unused.test over-udp.test >/dev/null
			client lookup tcp 192.0.2.53 over-tcp.test >/dev/null`)
		o.prints("200 hello", "403 not_allowed", "403 not_allowed")
		assert.Equal(t, []string{"api.test"}, names.asked())
		assert.Subset(t, o.verdicts(), []string{
			"deny dns denied.test not_allowed", "deny dns c3rvbgvu.api.test not_allowed",
			"deny dns over-udp.test not_allowed", "deny dns over-tcp.test not_allowed",
		})
	})
}

func TestANameThatLeadsToAPrivateAddressNeedsAVoucher(t *testing.T) {
	isolate(t, func(s site, _ *nameServer) {
		inside := s.servers.Start(upstream.Site{Name: "wiki.corp.test", Port: 80, Plain: true, Handler: upstream.Text("inside")})
		s.Configure(`gateway: {private_hosts: ["*.corp.test"]}`)
		const script = "client get http://rebound.test/ http://wiki.corp.test/"
		s.script(allow("rebound.test", "wiki.corp.test"), script).prints("403 private_address", "200 inside")
		open := s.script("network: {initial: allow_all}", script).prints("403 private_address", "200 inside")
		assert.Contains(t, open.Risks(), "open_network")
		assert.Len(t, inside.Requests(), 2)
		s.script(allow("rebound.test", "127.0.0.0/24"), script).prints("200 inside", "403 not_allowed")
	})
}

func TestACIDRRuleDoesNotOpenDNS(t *testing.T) {
	isolate(t, func(s site, names *nameServer) {
		o := s.script(allow("{host: 192.0.2.0/24, ports: [53]}", "{host: 127.0.0.0/24, ports: [53, 80]}"), `
			client lookup udp 192.0.2.1 over-udp.test
			client lookup tcp 192.0.2.1 over-tcp.test
			client get http://any.test/`)
		o.prints("28.64.0.1", "28.64.0.2", "403 not_allowed")
		assert.Subset(t, o.verdicts(), []string{"deny dns over-udp.test not_allowed", "deny dns over-tcp.test not_allowed"})
		assert.Empty(t, names.asked())
	})
}
