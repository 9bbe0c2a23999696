//go:build linux && (amd64 || arm64)

// Package trap catches a guest's traffic for its gateway.
//
// Inside the box, [Set] routes every address to loopback, and has nftables turn all TCP, and UDP for
// port 53, to one port. It passes the sockets that listen there out to the executor, where [Serve]
// hands what arrives to the gateway. The namespace has no other interface, so a packet that no rule
// catches has nowhere to go.
package trap

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/fdpass"
)

// Port is where the sockets listen, and so the one port that a guest cannot bind. No service is assigned to it.
const Port = 4

// family is what differs between IPv4 and IPv6.
type family struct {
	domain, netfilter uint8
	// destination is the offset of that address in a packet.
	destination uint32
	loopback    netip.Prefix
	// source is where the guest's packets come from.
	source netip.Addr
	// own is a second address for the guest. Without one, glibc takes the family for unconfigured, and
	// finds no name for a program that asks for that family alone.
	own netip.Addr
}

var (
	ipv4 = family{
		domain: unix.AF_INET, netfilter: unix.NFPROTO_IPV4, destination: 16, loopback: netip.MustParsePrefix("127.0.0.0/8"),
		source: netip.MustParseAddr("127.0.0.1"), own: netip.MustParseAddr("127.0.0.2"),
	}
	ipv6 = family{
		domain: unix.AF_INET6, netfilter: unix.NFPROTO_IPV6, destination: 24, loopback: netip.MustParsePrefix("::1/128"),
		source: netip.IPv6Loopback(), own: netip.MustParseAddr("fd74:7269:706c::1"),
	}
)

// Set lays the trap in the caller's network namespace, whose loopback is up, and sends its sockets on
// handover. The caller keeps none of them.
func Set(handover int) error {
	families, err := routeAll()
	if err != nil {
		return fmt.Errorf("route the guest's traffic to the gateway: %w", err)
	}
	widest := families[len(families)-1]
	tcp, err := listen(widest, unix.SOCK_STREAM)
	if err != nil {
		return fmt.Errorf("listen for the guest's connections: %w", err)
	}
	defer unix.Close(tcp)
	udp, err := listen(widest, unix.SOCK_DGRAM)
	if err != nil {
		return fmt.Errorf("listen for the guest's lookups: %w", err)
	}
	defer unix.Close(udp)
	err = redirect(families, func(netfilter int) error { return fdpass.Send(handover, tcp, udp, netfilter) })
	if err != nil {
		return fmt.Errorf("turn the guest's traffic to the gateway: %w; the kernel needs nftables with NAT, "+
			"so run `modprobe -a nf_tables nft_chain_nat nft_nat` on the host", err)
	}
	return nil
}

// listen binds Port at every address. An IPv6 socket takes IPv4 too. It permits no sharing of the
// port, so the guest cannot take any of its traffic.
func listen(f family, kind int) (int, error) {
	fd, err := unix.Socket(int(f.domain), kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	// These tell a datagram's destination, and let the answer come from there.
	on := func(level, option int) error { return unix.SetsockoptInt(fd, level, option, 1) }
	if f == ipv6 {
		err = errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 0),
			on(unix.SOL_IPV6, unix.IPV6_RECVPKTINFO), on(unix.SOL_IP, unix.IP_FREEBIND),
			unix.Bind(fd, &unix.SockaddrInet6{Port: Port}))
	} else {
		err = errors.Join(on(unix.SOL_IP, unix.IP_PKTINFO), unix.Bind(fd, &unix.SockaddrInet4{Port: Port}))
	}
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, mostOpen)
	}
	if err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}
