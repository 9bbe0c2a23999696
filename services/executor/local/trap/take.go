//go:build linux && (amd64 || arm64)

package trap

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// accept hands one connection to the gateway, or resets it.
func (t *Trap) accept(listener int) error {
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "guest")
	defer file.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	dst, known := destination(fd)
	if !known || isOwn(dst.Addr()) || len(t.open) >= mostOpen {
		return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return err
	}
	v := &visit{ended: make(chan struct{})}
	v.waiting.Add(1)
	t.open[conn] = v
	go func() {
		defer close(v.ended)
		v.began = time.Now()
		v.waiting.Done()
		t.gateway.ServeTCP(conn, dst)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.open, conn)
	}()
	return nil
}

// destination returns what the guest connected to. The rules changed only the port.
func destination(fd int) (netip.AddrPort, bool) {
	var addr netip.Addr
	switch local, _ := unix.Getsockname(fd); local := local.(type) {
	case *unix.SockaddrInet4:
		addr = netip.AddrFrom4(local.Addr)
	case *unix.SockaddrInet6:
		addr = netip.AddrFrom16(local.Addr).Unmap()
	}
	level := unix.SOL_IPV6
	if addr.Is4() {
		level = unix.SOL_IP
	}
	// Of the structures that the unix package can read, this one begins with room for either kind of
	// address, and both have the port in the same place.
	original, err := unix.GetsockoptIPv6MTUInfo(fd, level, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, false
	}
	port := binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, original.Addr.Port))
	return netip.AddrPortFrom(addr, port), addr.IsValid()
}

// answer serves one lookup. The gateway asks nobody, so there is nothing to gain from serving several at once.
func (t *Trap) answer(socket int) error {
	n, controlSize, _, guest, err := unix.Recvmsg(socket, t.packet, t.control, 0)
	if err != nil {
		return err
	}
	server, from := addressed(t.control[:controlSize])
	if !server.IsValid() || isOwn(server) {
		return nil
	}
	if reply := t.gateway.ServeDNS(t.packet[:n], netip.AddrPortFrom(server, dnsPort)); reply != nil {
		_ = unix.Sendmsg(socket, reply, from, guest, 0) // a guest that misses it asks again
	}
	return nil
}

// addressed returns where a datagram was sent, and the control message that answers from there.
func addressed(control []byte) (netip.Addr, []byte) {
	messages, _ := unix.ParseSocketControlMessage(control) // there are none on failure
	for _, m := range messages {
		switch {
		case m.Header.Level == unix.SOL_IPV6 && m.Header.Type == unix.IPV6_PKTINFO:
			addr := [16]byte(m.Data)
			return netip.AddrFrom16(addr).Unmap(), unix.PktInfo6(&unix.Inet6Pktinfo{Addr: addr})
		case m.Header.Level == unix.SOL_IP && m.Header.Type == unix.IP_PKTINFO:
			addr := [4]byte(m.Data[8:])
			return netip.AddrFrom4(addr), unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: addr})
		}
	}
	return netip.Addr{}, nil
}
