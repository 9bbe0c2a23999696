package natsd

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/triplane-run/triplane/internal/accounts"
)

// settings is what one run of the server is started with.
type settings struct {
	options *server.Options
	// account holds the services' streams.
	account string
}

func (s settings) clustered() bool { return s.options.Cluster.Port != 0 }

// loginTime is for connections from this machine. A busy one can stall a process for longer than the two seconds that
// both sides allow by default, and `up` does not try again.
const loginTime = 30 * time.Second

func (o Options) settings(own nkeys.KeyPair) (s settings, err error) {
	options := &server.Options{DontListen: o.Listen == "", Authorization: o.Token, AuthTimeout: loginTime.Seconds(), MaxPayload: 8 << 20}
	if o.Config != "" {
		if options, err = server.ProcessConfigFile(o.Config); err != nil {
			return s, fmt.Errorf("read its config: %w", err)
		}
	}
	options.JetStream, options.StoreDir, options.NoSigs = true, o.Dir, true
	if o.SyncInterval != 0 || options.SyncInterval == 0 {
		options.SyncAlways, options.SyncInterval = o.SyncInterval == 0, o.SyncInterval
	}
	// Left to itself, the server takes its limit from the space that is free as it starts.
	if options.JetStreamMaxStore <= 0 {
		options.JetStreamMaxStore, options.JetStreamMaxMemory = 1<<50, 1<<30
	}
	if o.Listen != "" {
		if options.Host, options.Port, err = hostPort(o.Listen); err != nil {
			return s, fmt.Errorf("the address %q is not host:port", o.Listen)
		}
	}
	if o.Config != "" {
		if err := checkListeners(options); err != nil {
			return s, fmt.Errorf("%s: %w", o.Config, err)
		}
	}

	i := slices.IndexFunc(options.Accounts, func(a *server.Account) bool { return a.Name == accounts.Services })
	if i < 0 {
		return settings{options, server.DEFAULT_GLOBAL_ACCOUNT}, nil
	}
	public, err := own.PublicKey()
	options.Nkeys = append(options.Nkeys, &server.NkeyUser{Nkey: public, Account: options.Accounts[i]})
	return settings{options, accounts.Services}, err
}

// checkListeners refuses to let anybody in unasked, and to talk to another machine in the clear.
func checkListeners(o *server.Options) error {
	if o.Authorization == "" && len(o.Nkeys) == 0 || o.NoAuthUser != "" {
		return errors.New("clients must need a token or an nkey")
	}
	routes := o.Cluster
	if routes.Port != 0 && routes.Password == "" {
		return errors.New("routes must need a password: give cluster.authorization")
	}
	for _, listener := range []struct {
		name, host string
		open, tls  bool
	}{
		{"clients", o.Host, true, o.TLSConfig != nil && !o.AllowNonTLS},
		{"routes", routes.Host, routes.Port != 0, routes.TLSConfig != nil},
		{"gateways", o.Gateway.Host, o.Gateway.Port != 0, o.Gateway.TLSConfig != nil},
		{"leaf nodes", o.LeafNode.Host, o.LeafNode.Port != 0, o.LeafNode.TLSConfig != nil},
		{"websockets", o.Websocket.Host, o.Websocket.Port != 0, o.Websocket.TLSConfig != nil},
		{"MQTT", o.MQTT.Host, o.MQTT.Port != 0, o.MQTT.TLSConfig != nil},
		{"monitoring", cmp.Or(o.HTTPHost, o.Host), o.HTTPPort != 0, false},
		{"profiling", o.Host, o.ProfPort != 0, false},
	} {
		if listener.open && !listener.tls && !Loopback(listener.host) {
			return fmt.Errorf("it listens for %s beyond loopback without TLS: give that listener TLS or a loopback address", listener.name)
		}
	}
	return nil
}

// Loopback reports whether only this machine can reach a host.
func Loopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

func hostPort(address string) (string, int, error) {
	host, text, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.Atoi(text)
	if port == 0 {
		port = server.RANDOM_PORT
	}
	return host, port, err
}
