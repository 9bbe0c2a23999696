//go:build tools && linux

package network

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
)

// startSquid returns the URL of a proxy that reaches only loopback. The site must be unprivileged.
func (s site) startSquid(logging string) string {
	s.t.Helper()
	address := fmt.Sprint("127.0.0.1:", freePort(s.t))
	settings := s.Write("squid.conf", strings.Join([]string{
		"http_port " + address, "hosts_file " + s.Write("squid.hosts", "127.0.0.1 api.test\n"), "dns_nameservers 127.0.0.1",
		"http_access allow to_localhost", "http_access deny all", "cache deny all", logging,
		"cache_log /dev/null", "pid_filename none", "netdb_filename none", "pinger_enable off",
		"visible_hostname proxy.test", "shutdown_lifetime 0 seconds", "",
	}, "\n"))
	squid := s.Launch(s.Program("/usr/sbin/squid", "-N", "-d1", "-n", rand.Text(), "-f", settings))
	s.t.Cleanup(func() { squid.Stop() }) // a kill would leave its shared memory
	squid.Await("Accepting HTTP Socket connections")
	return "http://" + address
}

// BenchmarkGateway runs one client against one HTTPS server by each route. The times are medians: of a
// small request on a connection that is open, and of the same on a new one. The rate is that of 1 GiB.
func BenchmarkGateway(b *testing.B) {
	s := newSite(b, harness.Unprivileged)
	s.Patience = 10 * time.Minute
	direct, named := s.servers.HTTPS("127.0.0.1", http.HandlerFunc(bulk)), s.servers.HTTPS("api.test", http.HandlerFunc(bulk))
	s.configure("credentials:\n" + s.credential("key", named.Host, "authority: {model: write}"))
	s.Write("bin/upstream.pem", s.servers.CA())
	executor := s.ServeAll()["executor"]
	proxy := s.startSquid("access_log none")

	measure := func(server *upstream.Server) string {
		return fmt.Sprintf("client measure %s/100 %[1]s/%d", server.URL, 1<<30)
	}
	outside := func(proxy string) string {
		return s.Sh(".", "SSL_CERT_FILE=bin/upstream.pem bin/"+measure(direct)+" "+proxy)
	}
	inside := func(plane, env string) string { return s.script(plane, env+measure(named)).File("logs/main.stdout") }
	s.script("", "true")
	idle := s.peakMemory(executor)
	var baseline map[string]float64
	for _, route := range []struct {
		name    string
		gateway bool
		run     func() string
	}{
		{"direct", false, func() string { return outside("") }},
		{"squid", false, func() string { return outside(proxy) }},
		{"passthrough", true, func() string {
			return inside(allow(rule(named, "tls: passthrough")), "SSL_CERT_FILE=$TRIPLANE_FILES/upstream.pem ")
		}},
		{"opened", true, func() string { return inside(allow(named.Host), "") }},
		{"opened-with-credential", true, func() string { return inside(granted+allow(named.Host), "") }},
	} {
		// Outside the sub-benchmark, because the world reports to this one.
		var figures map[string]float64
		require.NoError(b, json.Unmarshal([]byte(route.run()), &figures))
		if baseline == nil {
			baseline = figures
		}
		b.Run(route.name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			for unit, figure := range figures {
				b.ReportMetric(figure, unit)
			}
			b.ReportMetric(figures["µs/request"]-baseline["µs/request"], "added-µs/request")
			if route.gateway {
				b.ReportMetric(idle, "executor-idle-MiB")
				b.ReportMetric(s.peakMemory(executor), "executor-peak-MiB")
			}
		})
	}
}
