package auth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

func present(t *testing.T, g *Gate, authorization string) (Caller, error) {
	ctx, end := context.WithCancelCause(t.Context())
	defer end(nil)
	r := &http.Request{Method: http.MethodGet, Host: "localhost", Header: http.Header{"Authorization": {authorization}}}
	return g.Authenticate(r.WithContext(ctx), end)
}

// Only a whole secret lets anybody in, and a link is none. Whatever else is presented is the caller's mistake, and
// never the server's trouble.
func FuzzAuthorization(f *testing.F) {
	// The empty token stands for an operator who has none.
	g := New(bustest.Start(f).Connect(), &config.Config{}, "", []string{"", "the-operator"})
	operator, err := g.operator(events.DefaultTenant, "")
	require.NoError(f, err)
	token, err := g.NewToken(f.Context(), operator, events.TokenRequest{Holder: "ci", Roles: []events.Role{events.RoleRead}})
	require.NoError(f, err)
	_, session, err := g.SignIn(f.Context(), events.SignIn{Token: token.Secret}, func(Caller) error { return nil })
	require.NoError(f, err)
	link, err := g.NewLink(f.Context(), operator)
	require.NoError(f, err)
	// Secrets differ from run to run, so an input names one, and says what to put in place of a part of it.
	secrets := []string{"the-operator", token.Secret, session.Secret, link.Code, ""}
	names := []string{"operator", "token:ci", "token:ci"}
	for which := range uint8(len(secrets)) {
		f.Add("Bearer ", which, uint8(0), uint8(0), "")
		f.Add("", which, uint8(5), uint8(1), ".*>")
		f.Add("bearer  ", which, uint8(255), uint8(0), "a")
	}

	f.Fuzz(func(t *testing.T, scheme string, which, at, drop uint8, insert string) {
		secret := secrets[int(which)%len(secrets)]
		from := min(int(at), len(secret))
		header := scheme + secret[:from] + insert + secret[min(from+int(drop), len(secret)):]
		c, err := present(t, g, header)
		if err != nil {
			var refusal *events.Error
			require.ErrorAs(t, err, &refusal)
			require.Equal(t, events.Unauthorized, refusal.Code)
			require.NotContains(t, secrets[:len(names)], strings.TrimPrefix(header, "Bearer "))
			return
		}
		words := strings.Fields(header)
		known := slices.Index(secrets[:len(names)], words[len(words)-1])
		require.GreaterOrEqual(t, known, 0, "%q is no secret", header)
		assert.Equal(t, names[known], c.Name)
	})
}

// Whoever owns a name can point it at the server, so none under theirs is the dashboard's, however it begins.
func FuzzSite(f *testing.F) {
	g := &Gate{config: &config.Config{Dashboard: config.Dashboard{Hosts: []string{"triplane.test"}}}}
	check := func(host string) error { return g.CheckSite(&http.Request{Method: http.MethodGet, Host: host}) }
	for _, own := range []string{"localhost", "127.0.0.1", "[::1]", "Triplane.test."} {
		require.NoError(f, check(own+":8080"))
		f.Add(own, uint16(8080))
	}
	f.Fuzz(func(t *testing.T, start string, port uint16) {
		if strings.ContainsAny(start, "%:") {
			return // no browser sends a name with either, and together they make an address with a zone
		}
		require.Error(t, check(start+".other.test"))
		require.Error(t, check(fmt.Sprintf("%s.other.test:%d", start, port)))
	})
}
