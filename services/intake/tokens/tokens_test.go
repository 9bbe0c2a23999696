package tokens

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestTokens(t *testing.T) {
	server := bustest.Start(t)
	here, there := Store{server.Connect()}, Store{server.Connect()}
	reader := events.TokenRequest{Holder: "ci", Roles: []events.Role{events.RoleRead}}
	create := func(t *testing.T, tenant string, request events.TokenRequest) events.NewToken {
		token, err := here.Create(t.Context(), tenant, request, "operator", nil)
		require.NoError(t, err)
		return token
	}

	t.Run("only the hash is stored", func(t *testing.T) {
		token := create(t, "a_team", reader)
		_, err := there.verify(t.Context(), token.Secret)
		require.NoError(t, err)
		stored, err := here.Bus.Last(t.Context(), bus.Settings, subject("a_team", token.ID))
		require.NoError(t, err)
		assert.NotContains(t, string(stored.Data), token.Secret[strings.LastIndex(token.Secret, "_")+1:])
	})

	t.Run("nothing but the secret will do", func(t *testing.T) {
		token := create(t, "search", reader)
		for _, wrong := range []string{
			"", Prefix, token.ID, token.Secret + "a", token.Secret[:len(token.Secret)-1],
			strings.Replace(token.Secret, "search", "payments", 1), strings.Replace(token.Secret, "search", "*", 1),
			strings.Replace(token.Secret, "search", "a b", 1), strings.Replace(token.Secret, token.ID, events.NewID(), 1),
		} {
			_, err := there.verify(t.Context(), wrong)
			assert.ErrorContains(t, err, "the token is wrong", wrong)
		}
	})

	t.Run("a token expires", func(t *testing.T) {
		brief := reader
		brief.ExpiresIn = new(contract.Duration(time.Nanosecond))
		_, err := there.verify(t.Context(), create(t, "search", brief).Secret)
		assert.ErrorContains(t, err, "expired")
	})

	t.Run("a revocation ends every hold, and is kept", func(t *testing.T) {
		first, second := create(t, "payments", reader), create(t, "payments", reader)
		held, end := context.WithCancelCause(t.Context())
		defer end(nil)
		_, err := there.Hold(held, first.Secret, end)
		require.NoError(t, err)

		_, err = here.Revoke(t.Context(), "search", first.ID, "token:admin")
		require.ErrorContains(t, err, "has no token")
		revoked, err := here.Revoke(t.Context(), "payments", first.ID, "token:admin")
		require.NoError(t, err)
		bustest.Receive(t, held.Done())
		require.ErrorIs(t, context.Cause(held), errRevoked)
		_, err = there.verify(t.Context(), first.Secret)
		require.ErrorIs(t, err, errRevoked)

		_, err = here.Revoke(t.Context(), "payments", first.ID, "operator")
		require.NoError(t, err)
		list, err := there.List(t.Context(), "payments")
		require.NoError(t, err)
		require.Len(t, list, 2)
		assert.Equal(t, []string{first.ID, "token:admin", second.ID, ""}, []string{list[0].ID, list[0].RevokedBy, list[1].ID, list[1].RevokedBy})
		assert.True(t, revoked.RevokedAt.Equal(list[0].RevokedAt))
	})

	t.Run("a bad request is refused", func(t *testing.T) {
		for says, request := range map[string]events.TokenRequest{
			`"" cannot name`:            {Roles: reader.Roles},
			`"oidc:corp:a" cannot name`: {Holder: "oidc:corp:a", Roles: reader.Roles},
			`"CI" cannot name`:          {Holder: "CI", Roles: reader.Roles},
			"needs a role":              {Holder: "ci"},
			`no role is named "owner"`:  {Holder: "ci", Roles: []events.Role{"read", "owner"}},
		} {
			_, err := here.Create(t.Context(), "search", request, "operator", nil)
			assert.ErrorContains(t, err, says)
		}
	})
}
