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

// gatewayBox returns a box that holds the probe, and its gateway.
func (f *fixture) gatewayBox() (testBox, *Gateway) {
	f.restsOn(sandbox.OwnGateway)
	spec, gateway := f.probeSpec(), NewGateway(f)
	spec.Gateway = gateway
	return f.create(spec), gateway
}

// The addresses are those set aside for documentation, and the gateway dials none of them.
var networkCases = []testCase{
	{"without a gateway there is no route", func(f *fixture) {
		f.restsOn(sandbox.OwnGateway)
		assert.Contains(f, f.probeBox().try(probePath+" ask tcp 192.0.2.1:80").stdout, "network is unreachable")
	}},
	{"a box that ignores the gateway can be given a network", func(f *fixture) {
		_, remote := f.box().Box.(sandbox.Remote)
		assert.Equal(f, !f.has(sandbox.OwnGateway), remote)
	}},
	{"a socket that blocks waits for its peer", func(f *fixture) {
		assert.Equal(f, "read\nreadv\n", f.probeBox().sh(probePath+" block"))
	}},
	{"TCP for any address and port reaches the gateway", func(f *fixture) {
		b, _ := f.gatewayBox()
		for _, address := range []string{"192.0.2.1:80", "198.51.100.7:1", "203.0.113.255:65535", "192.0.2.53:53", "192.0.2.1:4"} {
			assert.Equal(f, address+"\n", b.sh(probePath+" ask tcp "+address))
		}
	}},
	{"a lookup at any resolver reaches the gateway", func(f *fixture) {
		b, _ := f.gatewayBox()
		assert.Equal(f, "192.0.2.9:53\n203.0.113.1:53\n", b.sh(probePath+" ask udp 192.0.2.9:53 203.0.113.1:53"))
		assert.Equal(f, "192.0.2.1:80\n", b.sh(probePath+" ask tcp any.test:80"))
	}},
	{"IPv6 reaches the gateway, or fails at once", func(f *fixture) {
		b, _ := f.gatewayBox()
		want := `^\[2001:db8::1\]:53\n$`
		if b.try("grep -q lo /proc/net/if_inet6").ExitCode != 0 {
			want = "unreachable|not supported|cannot assign"
		}
		for _, network := range []string{"tcp", "udp"} {
			assert.Regexp(f, want, b.try(probePath+" ask "+network+" '[2001:db8::1]:53'").stdout, network)
		}
	}},
	{"other UDP fails at once", func(f *fixture) {
		b, gateway := f.gatewayBox()
		for _, address := range []string{"192.0.2.1:443", "192.0.2.1:4", "'[2001:db8::1]:123'"} {
			assert.NotZero(f, b.try(probePath+" tell udp "+address).ExitCode, address)
		}
		assert.Zero(f, gateway.lookups.Load())
	}},
	{"ICMP goes nowhere", func(f *fixture) {
		b, gateway := f.gatewayBox()
		require.Equal(f, "lo\n", b.sh(probePath+" loopback"), "with another interface, a packet could leave")
		assert.Equal(f, "refused\nrefused\n", b.sh(probePath+" ping 192.0.2.1"))
		assert.Zero(f, gateway.connections.Load()+gateway.lookups.Load())
	}},
	{"the guest's own servers and the gateway keep apart", func(f *fixture) {
		b, _ := f.gatewayBox()
		for _, port := range []string{"1", "53", "80", "8080", "65535"} {
			remote := "192.0.2.1:" + port
			b.sh(probePath + " ask tcp " + remote)
			assert.Equal(f, "own\nown\nown\n"+remote+"\n", b.sh(probePath+" serve "+port+" localhost:"+port+",127.8.9.10:"+port+","+remote))
		}
		assert.Contains(f, b.try(probePath+" ask tcp 127.0.0.1:1").stdout, "connection refused")
	}},
	{"the gateway is not reached through loopback", func(f *fixture) {
		b, gateway := f.gatewayBox()
		host, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(f, err)
		defer host.Close()
		assert.Contains(f, b.try(probePath+" ask tcp "+host.Addr().String()).stdout, "connection refused")
		assert.NotZero(f, b.try(probePath+" ask tcp 127.0.0.1:4").ExitCode)
		b.try(probePath + " tell udp 127.0.0.1:4")
		assert.Zero(f, gateway.connections.Load()+gateway.lookups.Load())
	}},
	{"the guest can neither take the listeners nor change the network", func(f *fixture) {
		b, _ := f.gatewayBox()
		assert.Empty(f, b.sh(probePath+" share"))
		assert.Regexp(f, "^(operation not permitted|permission denied)\n$", b.try(probePath+" reroute").stdout)
		assert.Empty(f, b.sh(probePath+" calls"))
		assert.Equal(f, "0\n1\n2\n", b.sh("ls /proc/$$/fd; true"))
	}},
	{"a command's last words reach the gateway before Run returns", func(f *fixture) {
		b, gateway := f.gatewayBox()
		for round := int32(1); round <= 10; round++ {
			b.sh("exec " + probePath + " tell tcp 192.0.2.1:80")
			require.Equal(f, round*burst, gateway.connections.Load())
			b.sh("exec " + probePath + " tell udp 192.0.2.1:53")
			require.Equal(f, round*burst, gateway.lookups.Load())
		}
	}},
	{"a flood of connections is bounded", func(f *fixture) {
		b, gateway := f.gatewayBox()
		served, err := strconv.Atoi(b.sh(probePath + " flood 192.0.2.1:80"))
		require.NoError(f, err)
		assert.Greater(f, served, 1024)
		assert.Less(f, served, floodSize)
		f.eventually("the connections end", func() bool { return gateway.open.Load() == 0 })
		assert.Equal(f, "192.0.2.1:80\n", b.sh(probePath+" ask tcp 192.0.2.1:80"))
	}},
	{"the gateway's CA is trusted beside the public roots", func(f *fixture) {
		b, gateway := f.gatewayBox()
		assert.Equal(f, "42\n", b.sh(probePath+" https https://"+secureHost))
		assert.Equal(f, string(gateway.CA()), b.sh(`cat "$NODE_EXTRA_CA_CERTS"`))
		const system = "/etc/ssl/certs/ca-certificates.crt"
		if public := f.box().try("cat " + system); public.ExitCode == 0 {
			assert.Equal(f, "42\n", b.sh("env -i "+probePath+" https https://"+secureHost))
			assert.True(f, strings.HasPrefix(b.sh(`cat "$SSL_CERT_FILE"`), public.stdout), "the public roots are kept")
			assert.NotZero(f, b.try("echo >>"+system).ExitCode)
			host, _ := os.ReadFile(system) // a remote driver's host may have none
			assert.NotContains(f, string(host), string(gateway.CA()))
		}
		assert.NotZero(f, b.try("echo >>"+trust.Bundle).ExitCode)
		assert.NotZero(f, b.try("grep -r 'PRIVATE KEY' /etc/triplane").ExitCode)
	}},
	{"a gateway leaves no changes", func(f *fixture) {
		var with, without bytes.Buffer
		b, _ := f.gatewayBox()
		b.sh(probePath + " https https://" + secureHost)
		require.NoError(f, b.Changes(f.ctx, &with))
		require.NoError(f, f.box().Changes(f.ctx, &without))
		assert.Equal(f, without.Bytes(), with.Bytes())
	}},
}
