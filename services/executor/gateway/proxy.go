package gateway

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/services/executor/gateway/broker"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// proxy is a company's HTTP proxy. A nil one serves nothing.
type proxy struct {
	host, address string
	secure        bool
	except        policy.Hosts
	// header logs in, and guard keeps that out of the proxy's error pages. Both are nil without a user.
	header http.Header
	guard  *broker.Guard
}

// proxyRefusal is the status with which the proxy turned a connection down.
type proxyRefusal int

func (status proxyRefusal) Error() string {
	return fmt.Sprintf("the company proxy answered %d %s", int(status), http.StatusText(int(status)))
}

func newProxy(rawURL string, except []string) (*proxy, error) {
	var entries []string
	for _, entry := range except {
		if strings.HasPrefix(entry, ".") { // As NO_PROXY writes a wildcard.
			entry = "*" + entry
		}
		entries = append(entries, entry)
	}
	direct, err := policy.ParseHosts(entries)
	if err != nil {
		return nil, fmt.Errorf("gateway.no_proxy: %w", err)
	}
	if rawURL == "" {
		return nil, nil
	}
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		// Neither the URL nor the parser's error is shown, since they may hold a password.
		return nil, errors.New("gateway.proxy: not an http or https URL; write it like http://user:password@proxy.example.com:3128")
	}
	p := &proxy{host: u.Hostname(), secure: u.Scheme == "https", except: direct}
	p.address = net.JoinHostPort(p.host, cmp.Or(u.Port(), u.Scheme))
	if u.User != nil {
		password, _ := u.User.Password()
		token := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		p.header = http.Header{"Proxy-Authorization": {"Basic " + token}}
		p.guard = broker.NewGuard([]redact.Secret{{Value: token}})
	}
	return p, nil
}

func (p *proxy) serves(host string, addrs []netip.Addr, port uint16) bool {
	excepted := func(addr netip.Addr) bool { return p.except.Has(host, addr, port) }
	return p != nil && !excepted(netip.Addr{}) && !slices.ContainsFunc(addrs, excepted)
}

func (l *link) dialProxy() (net.Conn, error) {
	p := l.gateway.proxy
	conn, err := l.connect(p.address, patience)
	if err != nil || !p.secure {
		return conn, err
	}
	return l.handshake(conn, p.host, nil)
}

// tunnel has the proxy connect to a host and port.
func (l *link) tunnel(target string) (net.Conn, error) {
	conn, err := l.dialProxy()
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	early, err := l.gateway.proxy.askForTunnel(conn, target)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	return &stream{Conn: conn, unread: early}, nil
}

// askForTunnel returns any bytes of the server's that came with the proxy's answer.
func (p *proxy) askForTunnel(conn net.Conn, target string) ([]byte, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: p.header}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	in := bufio.NewReader(io.LimitReader(conn, longestHeader))
	response, err := http.ReadResponse(in, request) //nolint:bodyclose // Its body is the tunnel.
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, proxyRefusal(response.StatusCode)
	}
	return in.Peek(in.Buffered())
}
