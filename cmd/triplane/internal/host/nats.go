package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/accounts"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/natsd"
	"github.com/triplane-run/triplane/pkg/events"
)

func (h *Host) serverConfig() string { return cmp.Or(h.NATSConfig, h.Config.NATS.ServerConfig) }

// checkNATS refuses an address that other machines could reach without TLS. The server checks a config file itself.
func (h *Host) checkNATS() error {
	if h.NATSListen == "" || h.serverConfig() != "" {
		return nil
	}
	if !onLoopback(h.NATSListen) {
		return events.Refuse(events.Invalid, "--nats-listen %s: beyond loopback NATS needs TLS, so give an address such as 127.0.0.1:4222, "+
			"or a --nats-config that `triplane init` wrote", h.NATSListen)
	}
	return nil
}

func onLoopback(address string) bool {
	name, _, err := net.SplitHostPort(address)
	return err == nil && natsd.Loopback(name)
}

// Provision makes the streams, or brings them up to date. It waits for NATS.
func (h *Host) Provision(ctx context.Context) error {
	if err := h.Data.Check(); err != nil {
		return err
	}
	b, err := h.join(ctx, accounts.Provisioner)
	if err != nil {
		return err
	}
	defer b.Close()
	return b.Provision(ctx, h.plan())
}

// Operator returns a connection that may do anything with the streams, having made those that are missing. It
// goes to this process's own server if there is one, and does not wait for another.
func (h *Host) Operator(ctx context.Context) (*bus.Bus, error) {
	// This is the only try, and a busy server may take more than the library's two seconds to greet it.
	b, err := h.dial(accounts.Provisioner, nats.Timeout(15*time.Second))
	if err != nil {
		return nil, err
	}
	if err := b.Provision(ctx, h.plan()); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (h *Host) plan() bus.Plan {
	plan := bus.Plan{Tenants: h.Config.TenantNames(), Replicas: h.Config.NATS.Replicas, Accounts: h.Config.NATS.KeyFile != ""}
	if h.nats != nil {
		plan.Accounts = h.nats.HasAccounts()
		if h.serverConfig() == "" {
			plan.Replicas = 0 // they are for the cluster at nats.url
		}
	}
	return plan
}

// join waits for NATS, so that processes can be started in any order.
func (h *Host) join(ctx context.Context, user string) (*bus.Bus, error) {
	for tries := 0; ; tries++ {
		b, err := h.dial(user)
		if _, away := errors.AsType[unreached](err); !away {
			return b, err
		}
		if tries%100 == 10 {
			h.Log.Warn().Str("service", user).Err(err).Msg("waiting for NATS")
		}
		if !bus.Pause(ctx, 100*time.Millisecond) {
			return nil, err
		}
	}
}

// unreached is a failure to connect that waiting may mend.
type unreached struct{ error }

// dial connects as a service, or as the provisioner.
func (h *Host) dial(user string, defaults ...nats.Option) (*bus.Bus, error) {
	url, options, err := h.login(user)
	if err != nil {
		return nil, err
	}
	options = slices.Concat(defaults, options)
	b, err := bus.Dial(h.Log.With().Str("service", user).Logger(), url, append(options, nats.Name("triplane "+user))...)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		if _, plain := b.Conn.TLSConnectionState(); h.nats == nil && plain != nil && !onLoopback(b.Conn.ConnectedAddr()) {
			b.Log.Warn().Str("url", b.Conn.ConnectedUrlRedacted()).Msg("NATS is reached without TLS, so jobs and tokens travel in the clear: see nats.ca_file")
		}
		return b, nil
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrNkeysNotSupported):
		return nil, fmt.Errorf("%w: the server does not know the %s by nats.key_file or nats.credential", err, user)
	case distrusted, errors.Is(err, nats.ErrSecureConnWanted):
		return nil, fmt.Errorf("%w: check nats.url and nats.ca_file", err)
	default:
		return nil, unreached{err}
	}
}

func (h *Host) login(user string) (url string, options []nats.Option, err error) {
	c := h.Config.NATS
	if h.nats != nil && (user == accounts.Provisioner || !h.nats.HasAccounts()) {
		return "", h.nats.InProcess(), nil
	}
	if options, err = h.identity(user); err != nil {
		return "", nil, err
	}
	if h.nats != nil {
		return "", append(options, nats.InProcessServer(h.nats)), nil
	}
	if c.CAFile != "" {
		trust := nats.RootCAs(c.CAFile)
		if err := trust(&nats.Options{}); err != nil {
			return "", nil, fmt.Errorf("nats.ca_file: %w", err)
		}
		options = append(options, trust)
	}
	if url = cmp.Or(c.URL, h.Data.Noted(datadir.NATSURL)); url == "" {
		err = unreached{errors.New("run `triplane serve nats` on this data directory, or set nats.url in the config")}
	}
	return url, options, err
}

func (h *Host) identity(user string) ([]nats.Option, error) {
	c := h.Config.NATS
	if c.KeyFile != "" {
		key, err := nats.NkeyOptionFromSeed(c.KeyOf(user))
		if err != nil {
			return nil, fmt.Errorf("the NATS key of the user %s: %w", user, err)
		}
		return []nats.Option{key, bus.As(user)}, nil
	}
	token, err := h.Config.Secret(c.Credential)
	if c.URL == "" {
		token, err = h.Data.Token(datadir.NATSToken)
	}
	return []nats.Option{nats.Token(token)}, err
}
