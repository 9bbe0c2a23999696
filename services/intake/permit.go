package intake

import (
	"cmp"
	"math"
	"slices"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
	"github.com/triplane-run/triplane/services/intake/rates"
)

// permit refuses a caller who lacks what is needed. It looks at no job, so a refusal says nothing about any.
func (s *Service) permit(c auth.Caller, need Need) error {
	switch {
	case !s.Config.HasTenant(c.Tenant):
		return events.Refuse(events.Forbidden, "the server's config has no tenant %q", c.Tenant)
	case need == Operator && c.Operator:
		return nil
	case need == Operator:
		return events.Refuse(events.Forbidden, "that concerns every tenant, so only the operator may do it")
	case slices.ContainsFunc(c.Roles, func(r events.Role) bool { return r.Covers(events.Role(need)) }):
		return nil
	default:
		return events.Refuse(events.Forbidden, "that needs the role %q, and in the tenant %s, %s has only %v: ask its admin", need, c.Tenant, c.Name, c.Roles)
	}
}

// allow refuses a producer's request of this size that is beyond the limits of its tenant.
func (s *Service) allow(c auth.Caller, size int) error {
	if err := s.permit(c, Submit); err != nil {
		return err
	}
	if limit := s.requestLimit(c, contract.MaxFileSize); size > int(limit) {
		return events.Refuse(events.TooLarge, "the request is larger than %s", limit)
	}
	return nil
}

// requestLimit is the most that a caller may send, in a request that can never hold more than most.
func (s *Service) requestLimit(c auth.Caller, most contract.Size) contract.Size {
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
func (s *Service) spend(c auth.Caller, need Need) error {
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
