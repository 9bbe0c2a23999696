package intake

import (
	"net/http"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/prepare"
)

func (s *Service) contractRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/contracts", Need: Read, Summary: "List the registered contracts", Answer: JSON[[]events.Registered](), serve: s.listContracts},
	}
}

func (s *Service) listContracts(w http.ResponseWriter, r *http.Request) error {
	tenant := callerOf(r).Tenant
	names, err := s.Config.ContractNames(tenant)
	if err != nil {
		return err
	}
	list := []events.Registered{}
	for _, name := range names {
		registered, err := s.Config.Contract(tenant, name)
		if err == nil && registered.Job == nil {
			continue // it has just been removed
		}
		if err == nil {
			err = contract.CheckRegistered(*registered.Job)
		}
		entry := events.Registered{Name: name, Shared: registered.Folder == s.Config.Contracts}
		if err != nil {
			entry.Error = err.Error()
		} else {
			entry.Contract, entry.Carries = registered.Job.Contract, prepare.ChangedFields(*registered.Job, contract.Job{Contract: registered.Job.Contract})
		}
		list = append(list, entry)
	}
	return writeJSON(w, list)
}
