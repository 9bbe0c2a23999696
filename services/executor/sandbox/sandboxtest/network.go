//go:build linux

package sandboxtest

import (
	"bytes"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// The addresses are those set aside for documentation, and the gateway dials none of them.
var networkCases = []testCase{
	{"with a gateway", func(f *fixture) {
		f.restsOn(sandbox.OwnGateway)
		f.watched(f.probeSpec()).share(gatewayCases)
	}},
}

const systemRoots = "/etc/ssl/certs/ca-certificates.crt"

// offlineCases need a box with the probe, and no gateway.
var offlineCases = []sharedCase{
	{"there is no route", func(b testBox) {
		b.restsOn(sandbox.OwnGateway)
		assert.Contains(b, b.try(probePath+" ask tcp 192.0.2.1:80").stdout, "network is unreachable")
	}},
	{"a box that ignores the gateway can be given a network", func(b testBox) {
		_, remote := b.Box.(sandbox.Remote)
		assert.Equal(b, !b.has(sandbox.OwnGateway), remote)
	}},
	{"the public roots are the host's", func(b testBox) {
		b.restsOn(sandbox.OwnGateway)
		host, _ := os.ReadFile(systemRoots) // a host may have none
		assert.Equal(b, string(host), b.try("cat "+systemRoots).stdout)
	}},
	{"a socket that blocks waits for its peer", func(b testBox) {
		assert.Equal(b, "read\nreadv\n", b.sh(probePath+" block"))
	}},
}

var gatewayCases = []sharedCase{
	// It comes first, since it would take a connection that another case has closed for a listener.
	{"the guest can neither take the listeners nor change the network", func(b testBox) {
		assert.Empty(b, b.sh(probePath+" share"))
		assert.Regexp(b, "^(operation not permitted|permission denied)\n$", b.try(probePath+" reroute").stdout)
		assert.Empty(b, b.sh(probePath+" calls"))
		assert.Equal(b, "0\n1\n2\n", b.sh("ls /proc/$$/fd; true"))
	}},
	{"TCP for any address and port reaches the gateway", func(b testBox) {
		for _, address := range []string{"192.0.2.1:80", "198.51.100.7:1", "203.0.113.255:65535", "192.0.2.53:53", "192.0.2.1:4"} {
			assert.Equal(b, address+"\n", b.sh(probePath+" ask tcp "+address))
		}
	}},
	{"a lookup at any resolver reaches the gateway", func(b testBox) {
		assert.Equal(b, "192.0.2.9:53\n203.0.113.1:53\n", b.sh(probePath+" ask udp 192.0.2.9:53 203.0.113.1:53"))
		assert.Equal(b, "192.0.2.1:80\n", b.sh(probePath+" ask tcp any.test:80"))
	}},
	{"IPv6 reaches the gateway, or fails at once", func(b testBox) {
		want := `^\[2001:db8::1\]:53\n$`
		if b.try("grep -q lo /proc/net/if_inet6").ExitCode != 0 {
			want = "unreachable|not supported|cannot assign"
		}
		for _, network := range []string{"tcp", "udp"} {
			assert.Regexp(b, want, b.try(probePath+" ask "+network+" '[2001:db8::1]:53'").stdout, network)
		}
	}},
	{"other UDP fails at once", func(b testBox) {
		for _, address := range []string{"192.0.2.1:443", "192.0.2.1:4", "'[2001:db8::1]:123'"} {
			assert.NotZero(b, b.try(probePath+" tell udp "+address).ExitCode, address)
		}
		assert.Zero(b, b.gateway.lookups.Load())
	}},
	{"ICMP goes nowhere", func(b testBox) {
		require.Equal(b, "lo\n", b.sh(probePath+" loopback"), "with another interface, a packet could leave")
		assert.Equal(b, "refused\nrefused\n", b.sh(probePath+" ping 192.0.2.1"))
		assert.Zero(b, b.gateway.connections.Load()+b.gateway.lookups.Load())
	}},
	{"the guest's own servers and the gateway keep apart", func(b testBox) {
		for _, port := range []string{"1", "53", "80", "8080", "65535"} {
			remote := "192.0.2.1:" + port
			b.sh(probePath + " ask tcp " + remote)
			assert.Equal(b, "own\nown\nown\n"+remote+"\n", b.sh(probePath+" serve "+port+" localhost:"+port+",127.8.9.10:"+port+","+remote))
		}
		assert.Contains(b, b.try(probePath+" ask tcp 127.0.0.1:1").stdout, "connection refused")
	}},
	{"the gateway is not reached through loopback", func(b testBox) {
		host, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(b, err)
		defer host.Close()
		assert.Contains(b, b.try(probePath+" ask tcp "+host.Addr().String()).stdout, "connection refused")
		assert.NotZero(b, b.try(probePath+" ask tcp 127.0.0.1:4").ExitCode)
		b.try(probePath + " tell udp 127.0.0.1:4")
		assert.Zero(b, b.gateway.connections.Load()+b.gateway.lookups.Load())
	}},
	{"a command's last words reach the gateway before Run returns", func(b testBox) {
		for round := int32(1); round <= 10; round++ {
			b.sh("exec " + probePath + " tell tcp 192.0.2.1:80")
			require.Equal(b, round*burst, b.gateway.connections.Load())
			b.sh("exec " + probePath + " tell udp 192.0.2.1:53")
			require.Equal(b, round*burst, b.gateway.lookups.Load())
		}
	}},
	{"the gateway's CA is trusted beside the public roots", func(b testBox) {
		assert.Equal(b, "42\n", b.sh(probePath+" https https://"+secureHost))
		assert.Equal(b, string(b.gateway.CA()), b.sh(`cat "$NODE_EXTRA_CA_CERTS"`))
		if public, err := os.ReadFile(systemRoots); err == nil {
			assert.Equal(b, "42\n", b.sh("env -i "+probePath+" https https://"+secureHost))
			assert.True(b, strings.HasPrefix(b.sh(`cat "$SSL_CERT_FILE"`), string(public)), "the public roots are kept")
			assert.NotZero(b, b.try("echo >>"+systemRoots).ExitCode)
			assert.NotContains(b, string(public), string(b.gateway.CA()))
		}
		assert.NotZero(b, b.try("echo >>"+trust.Bundle).ExitCode)
		assert.NotZero(b, b.try("grep -r 'PRIVATE KEY' /etc/triplane").ExitCode)
		b.assertMountsClosed()
	}},
	{"a gateway leaves no changes", func(b testBox) {
		var changes bytes.Buffer
		b.sh(probePath + " https https://" + secureHost)
		require.NoError(b, b.Changes(b.ctx, &changes))
		assert.Zero(b, changes.Len())
	}},
	{"a flood of connections is bounded", func(b testBox) {
		served, err := strconv.Atoi(b.sh(probePath + " flood 192.0.2.1:80"))
		require.NoError(b, err)
		assert.Greater(b, served, 1024)
		assert.Less(b, served, floodSize)
		b.eventually("the connections end", func() bool { return b.gateway.open.Load() == 0 })
		assert.Equal(b, "192.0.2.1:80\n", b.sh(probePath+" ask tcp 192.0.2.1:80"))
	}},
}
