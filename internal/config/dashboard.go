package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Dashboard is how browsers reach intake.
type Dashboard struct {
	// Hosts are the names that a browser may send in Host, where intake has no certificate of its own. An address and
	// localhost always will do.
	Hosts []string `json:"hosts"`
	// Session is how long a sign-in lasts. The default is 12 hours.
	Session contract.Duration `json:"session"`
}

// SessionLifetime is Session, or its default.
func (d Dashboard) SessionLifetime() time.Duration {
	return cmp.Or(time.Duration(d.Session), 12*time.Hour)
}

// SignIn lets an issuer's members sign in to the dashboard.
type SignIn struct {
	// ClientID is the dashboard's at the issuer. The default is the issuer's audience.
	ClientID string `json:"client_id"`
	// Credential holds the client's secret, if it has one.
	Credential string `json:"credential"`
	// Scopes are asked for besides openid. The default is profile and email.
	Scopes []string `json:"scopes"`
}

var hostForm = lazy.Regexp(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func (c *checker) dashboard() {
	for i, host := range c.Dashboard.Hosts {
		if !hostForm().MatchString(host) {
			c.report(strictyaml.Index("dashboard.hosts", i), strictyaml.Quote(host)+" is not a host's name", "write it in lower case, with no scheme, port or wildcard")
		}
	}
}

func (c *checker) signIn(field string, i *Issuer) {
	s := i.SignIn
	if s == nil {
		return
	}
	c.keptCredential(field+".credential", s.Credential, "the client's secret")
	if s.Scopes == nil {
		s.Scopes = []string{"profile", "email"}
	}
	if !slices.Contains(s.Scopes, "openid") {
		s.Scopes = slices.Insert(s.Scopes, 0, "openid")
	}
	s.ClientID = cmp.Or(s.ClientID, i.Audience)
}
