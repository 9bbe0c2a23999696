package datadir

import (
	"net/netip"
	"os"
	"strings"
)

const portPrefix = "port-"

// Occupy tells the directory's executors that an address is one of Triplane's own, until release is
// called or the process dies.
func (d Dir) Occupy(address string) (release func(), err error) {
	name := Lock(portPrefix + address)
	unlock, err := d.Lock(name, Exclusive)
	return func() {
		os.Remove(d.Path(Run, string(name)+".lock"))
		unlock()
	}, err
}

// Occupied lists those addresses.
func (d Dir) Occupied() []netip.AddrPort {
	var addresses []netip.AddrPort
	entries, _ := os.ReadDir(d.Path(Run))
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".lock")
		if address, err := netip.ParseAddrPort(strings.TrimPrefix(name, portPrefix)); err == nil && d.Held(Lock(name)) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
