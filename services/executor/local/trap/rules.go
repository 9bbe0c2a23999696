//go:build linux && (amd64 || arm64)

package trap

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	dnsPort  = 53
	register = 1
)

// redirect installs the rules, and then lends its netlink socket to keep. The last to close that socket
// waits for the kernel's readers of the rules, some ten milliseconds, so it must be someone with time.
func redirect(families []family, keep func(netfilter int) error) error {
	var socket syscall.RawConn
	conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) (err error) {
		socket, err = c.SyscallConn()
		return err
	}))
	if err != nil {
		return err
	}
	defer conn.CloseLasting() //nolint:errcheck // The rules are in force by then, or have failed.
	for _, f := range families {
		table := conn.AddTable(&nftables.Table{Name: "triplane", Family: nftables.TableFamily(f.netfilter)})
		chain := conn.AddChain(&nftables.Chain{
			Name: "output", Table: table, Type: nftables.ChainTypeNAT,
			Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
			// A packet dropped here fails the call that sent it.
			Policy: new(nftables.ChainPolicyDrop),
		})
		for _, rule := range f.rules() {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
		}
	}
	if err := conn.Flush(); err != nil {
		return err
	}
	var kept error
	err = socket.Control(func(fd uintptr) { kept = keep(int(fd)) })
	return errors.Join(err, kept)
}

func (f family) rules() [][]expr.Any {
	accept := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	// The address stays as it is, which tells the resolver that a lookup was meant for.
	toPort := []expr.Any{
		&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, Port)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.netfilter), RegProtoMin: register, Specified: true},
	}
	const destinationPort = 2 // its offset in a UDP header
	isLookup := holds(expr.PayloadBaseTransportHeader, destinationPort, binary.BigEndian.AppendUint16(nil, dnsPort))
	return [][]expr.Any{
		slices.Concat(holds(expr.PayloadBaseNetworkHeader, f.destination, f.loopback.Addr().AsSlice()[:f.loopback.Bits()/8]), accept),
		slices.Concat(holds(expr.PayloadBaseNetworkHeader, f.destination, f.own.AsSlice()), accept),
		slices.Concat(protocolIs(unix.IPPROTO_TCP), toPort),
		slices.Concat(protocolIs(unix.IPPROTO_UDP), isLookup, toPort),
	}
}

func holds(header expr.PayloadBase, offset uint32, value []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: header, Offset: offset, Len: uint32(len(value))},
		&expr.Cmp{Register: register, Data: value},
	}
}

func protocolIs(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Register: register, Key: expr.MetaKeyL4PROTO},
		&expr.Cmp{Register: register, Data: []byte{protocol}},
	}
}

// isOwn reports whether the rules leave an address to the guest. What reaches the sockets under such an
// address was sent straight to Port, and is not for the gateway.
func isOwn(addr netip.Addr) bool { return addr.IsLoopback() || addr == ipv6.own }
