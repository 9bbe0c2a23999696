package executor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway"
)

// newGateway also checks each credential that a job could be granted, so that a slip in the config stops
// the executor from starting, and not some job later.
func newGateway(o Options) (*gateway.Gateway, error) {
	for name, credential := range o.Config.Credentials {
		if err := grantOf(name, credential, "a stand-in for the secret").Validate(); err != nil && len(credential.Authority) > 0 {
			return nil, fmt.Errorf("%s: credentials: %w", o.Config.Path, err)
		}
	}
	settings, hosts := o.Config.Gateway, map[string]netip.Addr{}
	for name, address := range settings.Hosts {
		hosts[name] = address.IP
	}
	g, err := gateway.New(gateway.Options{
		Hosts: hosts, PrivateHosts: settings.PrivateHosts, ExtraCAFile: settings.ExtraCAFile,
		Proxy: settings.Proxy, NoProxy: settings.NoProxy, Own: o.Own,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: gateway: %w", o.Config.Path, err)
	}
	return g, nil
}

func grantOf(name string, c config.Credential, secret string) gateway.Grant {
	return gateway.Grant{
		Name: name, Secret: secret, Host: c.Host, Methods: c.Methods, Paths: c.Paths,
		Header: c.Header, BasicUser: c.BasicUser, GuestEnv: c.GuestEnv, Rate: gateway.Rate{N: c.Rate.Requests, Per: c.Rate.Per},
		PlainHTTP: c.PlainHTTP, GitReadOnly: c.Authority["repository"] == contract.Read,
	}
}

// readSecrets finds the values of the job's grants. Whatever happens, there is a redactor afterwards.
func (a *assignment) readSecrets() error {
	var secrets []redact.Secret
	defer func() { a.redactor = redact.New(secrets, a.Config.Patterns()) }()
	// What intake granted must hold under this executor's own config too.
	covered := a.Config.Grants(a.terms)
	for _, name := range a.submission.Grants {
		grant, lent := a.loans.get(name)
		switch {
		case lent:
		case strings.HasPrefix(name, config.LoanPrefix):
			return fmt.Errorf("the command that lent the secret %s has gone, or this executor never had it", name)
		case !slices.Contains(covered, name):
			return fmt.Errorf("this executor's config has no credential %s that the contract covers", name)
		default:
			secret, err := a.Config.Secret(name)
			if err != nil {
				return err
			}
			grant = grantOf(name, a.Config.Credentials[name], secret)
		}
		a.grants, secrets = append(a.grants, grant), append(secrets, redact.Secret{Name: grant.Name, Value: grant.Secret})
	}
	return nil
}
