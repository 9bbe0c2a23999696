// Package gateway is a sandbox's only way out. It is handed the guest's TCP connections and DNS
// packets, judges each by the contract, records the decision, and makes the connections itself.
//
// It knows nothing of how the traffic was caught. A Gateway holds the operator's settings, a Session
// one sandbox's CA, names and grants, and a step the policy and log of the command that is running.
package gateway

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// Options are the operator's settings. The zero value is a plain way to the Internet.
type Options struct {
	// Hosts are fixed answers for names. The operator vouches for these addresses.
	Hosts map[string]netip.Addr
	// PrivateHosts are names and wildcards that may resolve to private and loopback addresses.
	PrivateHosts []string
	// ExtraCAFile holds PEM certificates that are trusted towards servers, beside the system's.
	ExtraCAFile string
	// Proxy is the http or https URL of a company proxy. It may carry user:password.
	Proxy string
	// NoProxy lists names, wildcards, addresses and ranges that are dialled directly.
	NoProxy []string
	// Own returns Triplane's own listeners, which no rule opens. It is called for each new connection.
	Own func() []netip.AddrPort
	// Resolver resolves allowed names. The default is the system's.
	Resolver *net.Resolver
}

// Gateway is shared by all of an executor's jobs. It holds no connection and no goroutine.
type Gateway struct {
	hosts    map[string]netip.Addr
	private  policy.Hosts
	proxy    *proxy
	own      func() []netip.AddrPort
	resolver *net.Resolver
	// roots takes tens of milliseconds, which a job that opens no TLS never pays.
	roots func() *x509.CertPool
}

// New checks the options.
func New(o Options) (*Gateway, error) {
	g := &Gateway{hosts: map[string]netip.Addr{}, own: o.Own, resolver: cmp.Or(o.Resolver, net.DefaultResolver)}
	if g.own == nil {
		g.own = func() []netip.AddrPort { return nil }
	}
	for host, addr := range o.Hosts {
		name, err := contract.CanonicalHost(host)
		if err != nil {
			return nil, fmt.Errorf("gateway.hosts: %w", err)
		}
		if !addr.IsValid() {
			return nil, fmt.Errorf("gateway.hosts: %s has no address; write one like 192.0.2.1", name)
		}
		g.hosts[name] = addr.Unmap()
	}
	var err error
	if g.private, err = policy.ParseHosts(o.PrivateHosts); err != nil {
		return nil, fmt.Errorf("gateway.private_hosts: %w", err)
	}
	if g.proxy, err = newProxy(o.Proxy, o.NoProxy); err != nil {
		return nil, err
	}
	if g.roots, err = loadRoots(o.ExtraCAFile); err != nil {
		return nil, fmt.Errorf("gateway.extra_ca_file: %w", err)
	}
	return g, nil
}

func loadRoots(extraFile string) (func() *x509.CertPool, error) {
	var extra []byte
	if extraFile != "" {
		var err error
		if extra, err = textfile.Read(extraFile); err != nil {
			return nil, err
		}
		if !x509.NewCertPool().AppendCertsFromPEM(extra) {
			return nil, fmt.Errorf("%s holds no certificate; it must be in PEM form", extraFile)
		}
	}
	return sync.OnceValue(func() *x509.CertPool {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(extra)
		return roots
	}), nil
}

// ownPort reports whether Triplane listens on the port, at any address.
func (g *Gateway) ownPort(port uint16) bool {
	for _, listener := range g.own() {
		if listener.Port() == port {
			return true
		}
	}
	return false
}

func (g *Gateway) isOwn(dst netip.AddrPort) bool {
	if !g.ownPort(dst.Port()) {
		return false
	}
	assigned, err := net.InterfaceAddrs()
	var local []netip.Addr
	for _, a := range assigned {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			local = append(local, prefix.Addr())
		}
	}
	return err != nil || policy.Own(dst, g.own(), local)
}
