//go:build tools

// Package dashboard drives the pages in Chromium, against the built binary.
package dashboard

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) {
	defer func() { closeBrowser() }()
	harness.Main(m)
}

// site is `up`, with its API on loopback.
type site struct {
	*harness.World
	server *harness.Process
	url    string
	// operator acts in the default tenant.
	operator *client.Client
}

// up starts a site. Its config may be empty.
func up(t testing.TB, config string, flags ...string) *site {
	t.Helper()
	w := harness.New(t)
	if config != "" {
		w.Configure(config)
	}
	return serve(w, flags...)
}

// serve starts a site in a world that is prepared already.
func serve(w *harness.World, flags ...string) *site {
	s := &site{World: w, server: w.Up(append([]string{"--listen=127.0.0.1:0"}, flags...)...)}
	s.url = w.Noted("api.url")
	s.operator = &client.Client{Server: s.url, Token: w.Noted("token"), Patience: w.Patience}
	return s
}

// token returns the secret of a new token in the default tenant.
func (s *site) token(t testing.TB, holder string, roles ...events.Role) string {
	t.Helper()
	token, err := s.operator.CreateToken(t.Context(), events.TokenRequest{Holder: holder, Roles: roles})
	require.NoError(t, err)
	return token.Secret
}

// signIn opens a page, such as /ui/fleet, in a new tab, and signs in there with a token.
func (s *site) signIn(t testing.TB, token, path string) *tab {
	t.Helper()
	b := newTab(t)
	b.open(s.url + path)
	b.write("#token", token+enter)
	b.await("#account-button")
	return b
}
