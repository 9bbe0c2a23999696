package intake

import (
	"cmp"
	"math"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/rates"
)

// allow refuses a producer's request of this size that is beyond the limits of its tenant.
func (s *Service) allow(c Caller, size int) error {
	if err := s.permit(c, Submit); err != nil {
		return err
	}
	if limit := s.requestLimit(c, contract.MaxFileSize); size > int(limit) {
		return events.Refuse(events.TooLarge, "the request is larger than %s", limit)
	}
	return nil
}

// requestLimit is the most that a caller may send, in a request that can never hold more than most.
func (s *Service) requestLimit(c Caller, most contract.Size) contract.Size {
	return min(most, cmp.Or(s.Config.Tenants[c.Tenant].Limits.RequestSize, most))
}

// allowances gives each role of a tenant its own, so that a flood of submissions keeps nobody from reading,
// rejecting or revoking.
func allowances(c *config.Config) map[rates.Key]config.Rate {
	all := map[rates.Key]config.Rate{}
	for name, tenant := range c.Tenants {
		for _, role := range events.Roles {
			all[rates.Key{Tenant: name, Role: role}] = tenant.Limits.RateOf(role)
		}
	}
	return all
}

// spend counts a request against its tenant's rate. Nothing keeps the operator from managing a tenant.
func (s *Service) spend(c Caller, need Need) error {
	if c.Operator && need == Admin {
		return nil
	}
	wait := s.rates.Take(rates.Key{Tenant: c.Tenant, Role: events.Role(need)})
	if wait == 0 {
		return nil
	}
	seconds := int(math.Ceil(wait.Seconds()))
	refusal := events.Refuse(events.RateLimited, "the tenant %s is over its rate of %s for %s requests: try again in %ds",
		c.Tenant, s.Config.Tenants[c.Tenant].Limits.RateOf(events.Role(need)), need, seconds)
	refusal.RetryAfter = seconds
	return refusal
}
