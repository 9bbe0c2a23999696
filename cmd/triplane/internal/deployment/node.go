package deployment

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/natsd"
	"github.com/triplane-run/triplane/pkg/events"
)

// Node is one NATS server, as the others reach it.
type Node struct {
	Host      string `json:"host"`
	Port      int    `json:"port"`
	RoutePort int    `json:"route_port"`
}

const (
	defaultPort = 4222
	routeOffset = 2000
)

var (
	nodeForm = lazy.Regexp(`^(\[[^\]]+\]|[^:]+)(?::(\d{1,5}))?(?::(\d{1,5}))?$`)
	nameForm = lazy.Regexp(`^[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,251}[a-zA-Z0-9])?$`)
)

// ParseNode reads HOST[:PORT[:ROUTE_PORT]].
func ParseNode(text string) (Node, error) {
	parts := nodeForm().FindStringSubmatch(text)
	if parts == nil || !validHost(strings.Trim(parts[1], "[]")) {
		return Node{}, events.Refuse(events.Invalid, "--node %q is not HOST[:PORT[:ROUTE_PORT]], where HOST is what other machines call it", text)
	}
	number := func(digits string, otherwise int) int {
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
		return otherwise
	}
	node := Node{Host: strings.Trim(parts[1], "[]"), Port: number(parts[2], defaultPort)}
	node.RoutePort = number(parts[3], node.Port+routeOffset)
	return node, nil
}

func validHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return !ip.IsUnspecified() && ip.Zone() == ""
	}
	return nameForm().MatchString(host)
}

func checkNodes(nodes []Node) error {
	if !slices.Contains([]int{0, 1, 3, 5}, len(nodes)) {
		return events.Refuse(events.Invalid, "give --node once, three times or five times: %d nodes outlast no more failures than one fewer", len(nodes))
	}
	var taken []string
	for _, node := range nodes {
		ports := []int{node.Port}
		if len(nodes) > 1 {
			ports = append(ports, node.RoutePort)
		}
		for _, port := range ports {
			address := node.at(port)
			if port < 1 || port > 65535 || slices.Contains(taken, address) {
				return events.Refuse(events.Invalid, "a node cannot listen on %s: give each its own ports from 1 to 65535, as HOST:PORT:ROUTE_PORT", address)
			}
			taken = append(taken, address)
		}
	}
	return nil
}

func (n Node) at(port int) string { return net.JoinHostPort(n.Host, strconv.Itoa(port)) }

// Address is where clients reach the node.
func (n Node) Address() string { return n.at(n.Port) }

// RouteAddress is where the other nodes reach it.
func (n Node) RouteAddress() string { return n.at(n.RoutePort) }

// Listen is the address that it binds for a port. Its name may lead elsewhere, as to a container's published port.
func (n Node) Listen(port int) string {
	switch {
	case n.Host == "localhost":
		n.Host = "127.0.0.1"
	case !natsd.Loopback(n.Host):
		n.Host = "0.0.0.0"
	}
	return n.at(port)
}
