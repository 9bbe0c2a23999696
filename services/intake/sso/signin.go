package sso

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/oauth2"

	"github.com/triplane-run/triplane/pkg/events"
)

// ForSignIn describes the issuers at which people can sign in, by name.
func (all Issuers) ForSignIn(ctx context.Context) []events.Issuer {
	open := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(i *issuer) bool { return i.SignIn == nil })
	slices.SortFunc(open, func(a, b *issuer) int { return strings.Compare(a.Name, b.Name) })
	list := make([]events.Issuer, len(open))
	var asking sync.WaitGroup
	for at, i := range open {
		asking.Go(func() {
			endpoint, _ := i.keys.endpoint(ctx) // the keyring logs why it has none
			list[at] = events.Issuer{Name: i.Name, URL: i.URL, AuthorizationEndpoint: endpoint.AuthURL, ClientID: i.SignIn.ClientID, Scopes: i.SignIn.Scopes}
		})
	}
	asking.Wait()
	return list
}

// Redeem takes the code of a sign-in to its issuer, and returns who signed in. Its error is a refusal.
func (all Issuers) Redeem(ctx context.Context, a events.Authorization) (Member, error) {
	for _, i := range all {
		if i.Name == a.Issuer && i.SignIn != nil {
			return i.redeem(ctx, a)
		}
	}
	return Member{}, events.Refuse(events.Invalid, "the server's config has no issuer %.100q with sign_in", a.Issuer)
}

func (i *issuer) redeem(ctx context.Context, a events.Authorization) (Member, error) {
	if a.Code == "" || a.Verifier == "" {
		return Member{}, events.Refuse(events.Invalid, "oidc needs a code and a verifier")
	}
	token, err := i.exchange(ctx, a)
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode != "" && refused.Response.StatusCode < http.StatusInternalServerError {
		return Member{}, events.Refuse(events.Unauthorized, "the issuer %s refused the sign-in: %.100q", i.Name, refused.ErrorCode)
	}
	if err != nil {
		i.keys.log.Warn().Err(err).Msg("could not redeem a sign-in")
		return Member{}, events.Refuse(events.Unavailable, "the issuer %s cannot be asked just now, and the server's log says why", i.Name)
	}
	identity, _ := token.Extra("id_token").(string)
	signed, err := parse(identity)
	if err != nil {
		return Member{}, events.Refuse(events.Unauthorized, "the issuer %s gave no ID token that is signed with a private key", i.Name)
	}
	member, nonce, err := i.verify(ctx, identity, signed, i.SignIn.ClientID)
	// This holds a stolen code to its verifier even at an issuer that ignores PKCE.
	if err == nil && nonce != oauth2.S256ChallengeFromVerifier(a.Verifier) {
		return Member{}, events.Refuse(events.Unauthorized, "the ID token is for another sign-in")
	}
	return member, err
}

func (i *issuer) exchange(ctx context.Context, a events.Authorization) (*oauth2.Token, error) {
	endpoint, err := i.keys.endpoint(ctx)
	if err != nil {
		return nil, err
	}
	secret, err := i.config.Secret(i.SignIn.Credential)
	if err != nil {
		return nil, err
	}
	if secret == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	client, done, err := i.keys.client()
	if err != nil {
		return nil, err
	}
	defer done()
	flow := oauth2.Config{ClientID: i.SignIn.ClientID, ClientSecret: secret, Endpoint: endpoint, RedirectURL: a.RedirectURI}
	return flow.Exchange(context.WithValue(ctx, oauth2.HTTPClient, client), a.Code, oauth2.VerifierOption(a.Verifier))
}

// Recall returns the member whose Claims these were, with the roles that the config gives them now.
func (all Issuers) Recall(text []byte) (Member, error) {
	var said claims
	if err := json.Unmarshal(text, &said); err != nil {
		return Member{}, err
	}
	i := all[strings.Join(said.values("iss"), "")]
	if i == nil {
		return Member{}, events.Refuse(events.Unauthorized, "the issuer at which you signed in is no longer in the server's config")
	}
	return i.member(said)
}
