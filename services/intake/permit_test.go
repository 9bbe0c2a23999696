package intake

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
)

func TestAZeroValueLetsNobodyIn(t *testing.T) {
	s := &Service{Options: Options{Config: &config.Config{}}}
	operator := auth.Caller{Tenant: events.DefaultTenant, Roles: []events.Role{events.RoleAdmin}, Operator: true}
	require.NoError(t, s.permit(operator, Admin))
	require.Error(t, s.permit(operator, ""))
	require.Error(t, s.permit(auth.Caller{}, Read))
	require.Error(t, s.permit(auth.Caller{Tenant: events.DefaultTenant, Roles: []events.Role{"", "operator"}}, Read))
}

// These are the ways in that NATS has, which pass no route.
func TestAProducerIsHeldToItsRoleAndLimits(t *testing.T) {
	limits := config.Limits{RequestSize: 100, Rate: config.Rate{Requests: 1, Per: time.Hour}}
	s := New(bustest.Start(t).Connect(), Options{Config: &config.Config{Tenants: map[string]config.Tenant{"payments": {Limits: limits}}}})
	c, id := auth.Producer("payments"), events.NewID()
	code := func(err error) events.Code { return s.refusal(t.Context(), err).Code }

	for _, request := range []events.Request{{Approve: &events.Review{}}, {Resolve: &events.Resolution{}}, {Cancel: &events.Cancel{}, Approve: &events.Review{}}, {Submit: &events.Submission{}}} {
		_, err := s.pass(t.Context(), c, id, request)
		assert.Equal(t, events.Forbidden, code(err))
	}
	_, _, err := s.identify(t.Context(), auth.Producer("gone"), events.Request{}, nil)
	assert.Equal(t, events.Forbidden, code(err))

	assert.Equal(t, events.TooLarge, code(s.allow(c, 101)))
	require.NoError(t, s.allow(c, 100))
	require.NoError(t, s.spend(c, Submit))
	assert.Equal(t, events.RateLimited, code(s.spend(c, Submit)))
}
