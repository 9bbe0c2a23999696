//go:build tools && linux

package network

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/internal/porttest"
)

// startSquid returns the URL of a proxy that reaches only loopback. The site must be unprivileged.
func (s site) startSquid(logging string) string {
	s.t.Helper()
	address := porttest.Reserve(s.t).String()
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

var shrink = flag.Int("shrink", 1, "divide the benchmark's download and its rounds by this, to try it out")

// way is one route from the client to the server.
type way struct {
	name string
	// run returns what `client measure` printed.
	run func() string
	// peer names the way that this one's rate is held against, if any.
	peer string
	// figures has a sample of each round, by unit.
	figures map[string][]float64
}

func (w way) percentile(unit string, p int) float64 {
	return slices.Sorted(slices.Values(w.figures[unit]))[(len(w.figures[unit])-1)*p/100]
}

// BenchmarkGateway runs one client against one HTTPS server by each way, by turns. A turn times small requests
// on a connection that is open, the same on new ones, and then a download of 1 GiB.
func BenchmarkGateway(b *testing.B) {
	s := newSite(b, harness.Unprivileged)
	s.Patience = 10 * time.Minute
	direct, named := s.servers.HTTPS("127.0.0.1", http.HandlerFunc(bulk)), s.servers.HTTPS("api.test", http.HandlerFunc(bulk))
	s.configure("credentials:\n" + s.credential("key", named.Host, "authority: {model: write}"))
	s.Write("bin/upstream.pem", s.servers.CA())
	executor := s.ServeAll()["executor"]
	proxy := s.startSquid("access_log none")

	measure := func(version string, server *upstream.Server) string {
		return fmt.Sprintf("client measure %s %s/100 %[2]s/%d ", version, server.URL, 1<<30 / *shrink)
	}
	outside := func(command string) func() string {
		return func() string { return s.Sh(".", "SSL_CERT_FILE=bin/upstream.pem bin/"+command) }
	}
	inside := func(plane, command string) func() string {
		return func() string { return s.script(plane, command).File("logs/main.stdout") }
	}
	const trustServer = "SSL_CERT_FILE=$TRIPLANE_FILES/upstream.pem "
	ways := []way{
		{name: "direct", run: outside(measure("h1", direct))},
		{name: "squid", run: outside(measure("h1", direct) + proxy)},
		{name: "passthrough", peer: "squid", run: inside(allow(rule(named, "tls: passthrough")), trustServer+measure("h1", named))},
		{name: "opened", peer: "direct", run: inside(allow(named.Host), measure("h1", named))},
		{name: "credential", peer: "direct", run: inside(granted+allow(named.Host), measure("h1", named))},
		{name: "direct-h2", run: outside(measure("h2", direct))},
		{name: "opened-h2", peer: "direct-h2", run: inside(allow(named.Host), measure("h2", named))},
	}
	s.script("", "true")
	idle := s.peakMemory(executor)
	for range max(9 / *shrink, 3) {
		for i := range ways {
			ways[i].sample(b)
		}
	}
	reportWays(b, ways)
	b.Logf("the executor's peak memory is %.0f MiB before, and %.0f MiB after", idle, s.peakMemory(executor))
}

func (w *way) sample(b *testing.B) {
	var figures map[string]float64
	require.NoError(b, json.Unmarshal([]byte(w.run()), &figures))
	if w.figures == nil {
		w.figures = map[string][]float64{}
	}
	for unit, figure := range figures {
		w.figures[unit] = append(w.figures[unit], figure)
	}
}

func reportWays(b *testing.B, ways []way) {
	b.ReportMetric(0, "ns/op")
	rates := map[string]float64{}
	for _, w := range ways {
		rates[w.name] = w.percentile("MB/s", 50)
		line := fmt.Sprintf("%-12s p50 %5.0f MB/s   min %5.0f   max %5.0f   %4.0f µs a request, %5.0f on a new connection",
			w.name, rates[w.name], w.percentile("MB/s", 0), w.percentile("MB/s", 100),
			w.percentile("µs/request", 50), w.percentile("µs/connection", 50))
		if w.peer != "" {
			ratio := rates[w.name] / rates[w.peer]
			b.ReportMetric(ratio, w.name+"/"+w.peer)
			line += fmt.Sprintf("   %.2f times the rate of %s", ratio, w.peer)
		}
		b.Log(line)
	}
}
