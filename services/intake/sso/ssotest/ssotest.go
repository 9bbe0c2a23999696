// Package ssotest gives a test an OpenID Connect issuer on loopback. It stands in for a real one: it publishes
// keys, signs what it is told to, and has the code flow with PKCE but no passwords.
package ssotest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/require"
)

// Audience is that of a token, unless its claims name another.
const Audience = "triplane"

// Claims are those of a token, whose values may be any JSON.
type Claims = map[string]any

// Issuer listens with a certificate of its own, which is in CAFile, until the test ends.
type Issuer struct {
	URL, CAFile string
	// Down makes it answer 503, and Fetches counts the times that it gave out its key.
	Down    atomic.Bool
	Fetches atomic.Int32
	// ClientSecret is what a client must present with a code. Set it before any does.
	ClientSecret string

	t        testing.TB
	key      atomic.Pointer[jose.JSONWebKey]
	admitted atomic.Pointer[Claims]
	grants   sync.Map
}

// Start starts an issuer with one key.
func Start(t testing.TB) *Issuer {
	t.Helper()
	i := &Issuer{t: t, CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	i.Rotate()
	server := httptest.NewTLSServer(http.HandlerFunc(i.serve))
	t.Cleanup(server.Close)
	i.URL = server.URL
	require.NoError(t, os.WriteFile(i.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return i
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch base := "https://" + r.Host; {
	case i.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/.well-known/openid-configuration":
		_ = json.NewEncoder(w).Encode(map[string]string{"issuer": base, "jwks_uri": base + "/keys", "authorization_endpoint": base + "/authorize", "token_endpoint": base + "/token"})
	case r.URL.Path == "/authorize":
		i.authorize(w, r)
	case r.URL.Path == "/token":
		i.redeem(w, r)
	default:
		i.Fetches.Add(1)
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Load().Public()}})
	}
}

// Rotate withdraws the issuer's key, and publishes a new one.
func (i *Issuer) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(i.t, err)
	i.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Use: "sig"})
}

// Token signs claims, with defaults for iss, aud, sub and exp.
func (i *Issuer) Token(claims Claims) string {
	all := Claims{"iss": i.URL, "aud": Audience, "sub": "member", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	return Sign(i.t, jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, all)
}

// Sign makes a token with any key.
func Sign(t testing.TB, key jose.SigningKey, claims Claims) string {
	t.Helper()
	payload, err := json.Marshal(claims)
	require.NoError(t, err)
	signer, err := jose.NewSigner(key, nil)
	require.NoError(t, err)
	signed, err := signer.Sign(payload)
	require.NoError(t, err)
	token, err := signed.CompactSerialize()
	require.NoError(t, err)
	return token
}
