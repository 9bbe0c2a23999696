// Package sso checks the tokens of OpenID Connect issuers, and turns their claims into tenants and roles.
package sso

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// Member is somebody whom an issuer vouches for.
type Member struct {
	// Issuer is the operator's name for it, and Name is unique among its members.
	Issuer, Name string
	// Roles has an entry for each tenant in which they have any.
	Roles   map[string][]events.Role
	Expires time.Time
	// Claims is all that the token said, for Recall.
	Claims []byte
}

// Issuers holds those of the config, by URL.
type Issuers map[string]*issuer

type issuer struct {
	config.Issuer
	// within are the tenants that it can speak for.
	within []string
	keys   *keyring
	config *config.Config
}

// New asks nothing of any issuer, so intake starts while one is down.
func New(c *config.Config, log zerolog.Logger) Issuers {
	all := Issuers{}
	for _, settings := range c.OIDC {
		all[settings.URL] = &issuer{
			Issuer: settings, within: c.TenantsOf(settings), config: c,
			keys: &keyring{url: settings.URL, caFile: settings.CAFile, log: log.With().Str("issuer", settings.Name).Logger()},
		}
	}
	return all
}

// algorithms leaves out those with a shared secret, for which a published key would do as the secret.
var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA}

func parse(token string) (*jose.JSONWebSignature, error) {
	return jose.ParseSignedCompact(token, algorithms)
}

// Verify returns who a token is for. Its error is a refusal.
func (all Issuers) Verify(ctx context.Context, token string) (Member, error) {
	// What a token says before it is verified only chooses among the operator's issuers, and their keys.
	var unverified struct {
		Issuer string `json:"iss"`
	}
	signed, err := parse(token)
	if err != nil || json.Unmarshal(signed.UnsafePayloadWithoutVerification(), &unverified) != nil {
		return Member{}, events.Refuse(events.Unauthorized, "the token is not a JWT that was signed with a private key")
	}
	i := all[unverified.Issuer]
	if i == nil {
		return Member{}, events.Refuse(events.Unauthorized, "the token's issuer, %.200q, is not in the server's config", unverified.Issuer)
	}
	m, _, err := i.verify(ctx, token, signed, i.Audience)
	return m, err
}

func (i *issuer) verify(ctx context.Context, token string, signed *jose.JSONWebSignature, audience string) (m Member, nonce string, _ error) {
	keys, err := i.keys.find(ctx, signed)
	if err != nil {
		return Member{}, "", events.Refuse(events.Unavailable, "the keys of the issuer %s cannot be had just now, and the server's log says why", i.Name)
	}
	verified, err := oidc.NewVerifier(i.URL, &oidc.StaticKeySet{PublicKeys: keys}, &oidc.Config{
		ClientID: audience, SupportedSigningAlgs: []string{signed.Signatures[0].Header.Algorithm},
	}).Verify(ctx, token)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return Member{}, "", events.Refuse(events.Unauthorized, "the token has expired: get a new one from %s", i.URL)
	}
	var said claims
	if err == nil {
		err = verified.Claims(&said)
	}
	if err != nil {
		return Member{}, "", events.Refuse(events.Unauthorized, "the token is not valid: %v", err)
	}
	m, err = i.member(said)
	m.Expires = verified.Expiry
	return m, verified.Nonce, err
}

func (i *issuer) member(said claims) (Member, error) {
	name, err := i.name(said)
	if err != nil {
		return Member{}, err
	}
	text, err := json.Marshal(said)
	return Member{Issuer: i.Name, Name: name, Roles: i.roles(said), Claims: text}, err
}
