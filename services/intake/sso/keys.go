package sso

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/roots"
)

const (
	// Keys are fetched again once they are no longer fresh. While that fails they serve until they are stale.
	fresh = 5 * time.Minute
	stale = time.Hour
	// spacing keeps callers with made-up tokens from making intake flood an issuer.
	spacing       = 500 * time.Millisecond
	fetchPatience = 10 * time.Second
	// maxAnswer bounds each of an issuer's documents. go-oidc would read one of any size.
	maxAnswer = 1 << 20
)

// keyring has one issuer's public keys. The one in go-oidc trusts a withdrawn key until it meets a new one, and
// cannot tell a bad token from an issuer that is down.
type keyring struct {
	url, caFile string
	log         zerolog.Logger

	latest   atomic.Pointer[published]
	fetching singleflight.Group
	// tried belongs to the one fetch that is under way.
	tried time.Time
}

type published struct {
	keys []jose.JSONWebKey
	// endpoint is where people sign in.
	endpoint oauth2.Endpoint
	at       time.Time
}

// signers returns the key that made a signature, if it is among these.
func (p *published) signers(signed *jose.JSONWebSignature) []crypto.PublicKey {
	id := signed.Signatures[0].Header.KeyID
	for _, key := range p.keys {
		if id != "" && key.KeyID != "" && id != key.KeyID {
			continue
		}
		if _, err := signed.Verify(key); err == nil {
			return []crypto.PublicKey{key.Key}
		}
	}
	return nil
}

// find returns the issuer's key that made a signature, or none. It fails only if it cannot know.
func (k *keyring) find(ctx context.Context, signed *jose.JSONWebSignature) ([]crypto.PublicKey, error) {
	if known := k.latest.Load(); known != nil && time.Since(known.at) < stale {
		if keys := known.signers(signed); keys != nil {
			if time.Since(known.at) > fresh {
				k.refresh()
			}
			return keys, nil
		}
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-k.refresh():
		if result.Err != nil {
			return nil, result.Err
		}
		return k.latest.Load().signers(signed), nil
	}
}

// refresh starts a fetch, or joins the one that is under way.
func (k *keyring) refresh() <-chan singleflight.Result {
	return k.fetching.DoChan("", func() (any, error) {
		time.Sleep(time.Until(k.tried.Add(spacing)))
		k.tried = time.Now()
		found, err := k.fetch()
		if err != nil {
			k.log.Warn().Err(err).Msg("could not fetch an OIDC issuer's keys")
			return nil, err
		}
		k.latest.Store(found)
		return nil, nil
	})
}

// endpoint returns where people sign in, which comes with the keys.
func (k *keyring) endpoint(ctx context.Context) (oauth2.Endpoint, error) {
	if known := k.latest.Load(); known == nil || time.Since(known.at) > fresh {
		select {
		case <-ctx.Done():
			return oauth2.Endpoint{}, ctx.Err()
		case result := <-k.refresh():
			if result.Err != nil {
				return oauth2.Endpoint{}, result.Err
			}
		}
	}
	endpoint := k.latest.Load().endpoint
	if address, err := url.Parse(endpoint.AuthURL); err != nil || !config.Protected(address) {
		k.log.Warn().Str("endpoint", endpoint.AuthURL).Msg("an OIDC issuer names no authorization endpoint on https")
		return oauth2.Endpoint{}, errors.New("the issuer has no authorization endpoint")
	}
	return endpoint, nil
}

func (k *keyring) client() (_ *http.Client, done func(), _ error) {
	transport, err := roots.Transport(k.caFile)
	if err != nil {
		return nil, nil, err
	}
	return &http.Client{Transport: confidential{transport}, Timeout: fetchPatience}, transport.CloseIdleConnections, nil
}

func (k *keyring) fetch() (*published, error) {
	client, done, err := k.client()
	if err != nil {
		return nil, err
	}
	defer done()
	provider, err := oidc.NewProvider(oidc.ClientContext(context.Background(), client), k.url)
	if err != nil {
		return nil, err
	}
	var discovered struct {
		Keys    string   `json:"jwks_uri"`
		Methods []string `json:"token_endpoint_auth_methods_supported"`
	}
	if err := provider.Claims(&discovered); err != nil {
		return nil, err
	}
	response, err := client.Get(discovered.Keys)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", discovered.Keys, response.Status)
	}
	found := &published{endpoint: provider.Endpoint(), at: k.tried}
	// Left to guess, the library would send a code twice.
	found.endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if len(discovered.Methods) > 0 && !slices.Contains(discovered.Methods, "client_secret_basic") {
		found.endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	found.keys, err = signingKeys(response.Body)
	return found, err
}

// signingKeys reads a key set, and passes over keys of other kinds and for other uses.
func signingKeys(r io.Reader) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.NewDecoder(r).Decode(&set); err != nil {
		return nil, fmt.Errorf("read the key set: %w", err)
	}
	var keys []jose.JSONWebKey
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && slices.Contains([]string{"", "sig"}, key.Use) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// confidential refuses a request that could be tampered with on its way, wherever a redirect or the discovery
// document points. It bounds each answer too.
type confidential struct{ http.RoundTripper }

func (c confidential) RoundTrip(r *http.Request) (*http.Response, error) {
	if !config.Protected(r.URL) {
		return nil, fmt.Errorf("%s is not https", r.URL.Redacted())
	}
	response, err := c.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
	}
	return response, err
}
