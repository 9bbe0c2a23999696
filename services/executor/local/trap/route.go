//go:build linux && (amd64 || arm64)

package trap

import (
	"encoding/binary"
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// routeAll makes every address local, and returns the families that this kernel has, IPv6 last.
func routeAll() ([]family, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := route(conn, ipv4); err != nil {
		return nil, err
	}
	switch err := route(conn, ipv6); {
	case errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.EAFNOSUPPORT), errors.Is(err, unix.EACCES):
		return []family{ipv4}, nil // IPv6 is left out of the kernel, or switched off
	case err != nil:
		return nil, err
	}
	return []family{ipv4, ipv6}, nil
}

func route(conn *netlink.Conn, f family) error {
	address := unix.IfAddrmsg{
		Family: f.domain, Prefixlen: uint8(f.own.BitLen()), Flags: unix.IFA_F_NODAD, Scope: unix.RT_SCOPE_HOST, Index: loopbackIndex,
	}
	if err := create(conn, unix.RTM_NEWADDR, address, netlink.Attribute{Type: unix.IFA_LOCAL, Data: f.own.AsSlice()}); err != nil {
		return err
	}
	everything := unix.RtMsg{
		Family: f.domain, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_STATIC, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
	}
	return create(conn, unix.RTM_NEWROUTE, everything,
		netlink.Attribute{Type: unix.RTA_OIF, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)},
		netlink.Attribute{Type: unix.RTA_PREFSRC, Data: f.source.AsSlice()})
}

func create[Header unix.IfAddrmsg | unix.RtMsg](conn *netlink.Conn, kind netlink.HeaderType, header Header, attributes ...netlink.Attribute) error {
	head, err := binary.Append(nil, binary.NativeEndian, header)
	if err != nil {
		return err
	}
	tail, err := netlink.MarshalAttributes(attributes)
	if err != nil {
		return err
	}
	_, err = conn.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create},
		Data:   append(head, tail...),
	})
	return err
}
