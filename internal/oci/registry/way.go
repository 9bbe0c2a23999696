package registry

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/address"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/roots"
	"github.com/triplane-run/triplane/pkg/contract"
)

var errPlain = errors.New("plain HTTP")

// way carries every request for one registry: to it, to its token server, and to wherever those redirect.
type way struct {
	config   *config.Config
	registry string
	// direct dials only what judge allows. proxied dials only the operator's proxy.
	direct, proxied *http.Transport
}

func newWay(c *config.Config, registry string) (*way, error) {
	trust, err := roots.TLS(c.Gateway.ExtraCAFile, c.Images.Registries[registry].CAFile)
	if err != nil {
		return nil, unreadable("ca_file or gateway.extra_ca_file", registry)
	}
	w := &way{config: c, registry: registry}
	w.proxied = &http.Transport{
		TLSClientConfig: trust, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		TLSHandshakeTimeout: patience, ResponseHeaderTimeout: patience, IdleConnTimeout: 2 * time.Second,
	}
	w.direct = w.proxied.Clone()
	w.direct.DialContext, w.proxied.Proxy = w.dial, w.proxy
	return w, nil
}

func (w *way) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" && !w.mayBePlain(r.URL.Host) {
		return nil, errPlain
	}
	proxy, err := w.proxy(r)
	if err != nil {
		return nil, err
	}
	if proxy == nil {
		return w.direct.RoundTrip(r)
	}
	// Behind a proxy there may be no name server for the Internet. The proxy is then the judge of the address.
	port := r.URL.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[r.URL.Scheme]
	}
	if _, err := w.addresses(r.Context(), r.URL.Hostname(), port); oci.Is(err, oci.Forbidden) {
		return nil, err
	}
	return w.proxied.RoundTrip(r)
}

func (w *way) proxy(r *http.Request) (*url.URL, error) {
	switch route := w.config.Gateway.Route(r.URL.String()); {
	case route.Direct:
		return nil, nil
	case route.Proxy != "":
		return url.Parse(route.Proxy)
	default:
		return http.ProxyFromEnvironment(r)
	}
}

// mayBePlain takes a host, with or without a port.
func (w *way) mayBePlain(server string) bool {
	addr, _ := w.known(hostOf(server))
	return w.config.Images.Registries[server].PlainHTTP || len(addr) > 0 && addr[0].IsLoopback()
}

func hostOf(server string) string { return strings.ToLower((&url.URL{Host: server}).Hostname()) }

// known returns the addresses of a host that needs no name server, and whether the operator gave them.
func (w *way) known(host string) (addrs []netip.Addr, fixed bool) {
	if at, ok := w.config.Gateway.Hosts[host]; ok {
		return []netip.Addr{at.IP}, true
	}
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal}, false
	}
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, false
	}
	return nil, false
}

// dial connects to exactly an address that was judged.
func (w *way) dial(ctx context.Context, network, server string) (conn net.Conn, err error) {
	const eachAddress = 5 * time.Second
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	addrs, err := w.addresses(ctx, host, port)
	for _, addr := range addrs {
		dialer := net.Dialer{Timeout: eachAddress}
		conn, failure := dialer.DialContext(ctx, network, net.JoinHostPort(addr.String(), port))
		if failure == nil {
			return conn, nil
		}
		err = errors.Join(err, failure)
	}
	return nil, err
}

// addresses returns those of a host that may be dialled, or an error if there is none.
func (w *way) addresses(ctx context.Context, host, port string) ([]netip.Addr, error) {
	host = strings.ToLower(host)
	addrs, fixed := w.known(host)
	if addrs == nil {
		var err error
		if addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	lowest := w.lowest(host, port)
	if fixed {
		lowest = address.Reserved
	}
	addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool {
		_, class := address.Classify(addr.Unmap().WithZone(""))
		return class < lowest
	})
	switch {
	case len(addrs) > 0:
		return addrs, nil
	case lowest == address.Public:
		return nil, oci.Errorf(oci.Forbidden, "%s has no public address: the operator can list it under images.registries or gateway.private_hosts", w.describe(host, port))
	default:
		return nil, oci.Errorf(oci.Forbidden, "%s has only a reserved address, such as a link-local one", w.describe(host, port))
	}
}

// lowest is the least public class of address that a host may lead to.
func (w *way) lowest(host, port string) address.Class {
	number, _ := strconv.ParseUint(port, 10, 16)
	listed := func(rule contract.NetworkRule) bool {
		return rule.CoversHost(contract.NetworkRule{Host: host}) && (len(rule.Ports) == 0 || slices.Contains(rule.Ports, uint16(number)))
	}
	// Without tenants or a policy, whoever named the registry is the operator.
	chosen := !w.config.Governed() && host == hostOf(w.registry)
	named := w.config.NamesRegistry(net.JoinHostPort(host, port)) || (port == "443" || port == "80") && w.config.NamesRegistry(host)
	if chosen || named || slices.ContainsFunc(w.config.Gateway.Private(), listed) {
		return address.Private
	}
	return address.Public
}

func (w *way) describe(host, port string) string {
	server := net.JoinHostPort(host, port)
	if server == w.registry || host == w.registry {
		return "the registry " + w.registry
	}
	return "the registry " + w.registry + " leads to " + strconv.Quote(server) + ", which"
}
