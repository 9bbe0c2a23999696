package intake

import (
	"net/http"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/holds"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const maxHold = 4 * contract.KiB

func (s *Service) holdRoutes() []Route {
	body, record, records := JSON[events.Hold](), JSON[events.Custody](), JSON[[]events.Custody]()
	return []Route{
		{Pattern: "POST /v1/jobs/{id}/hold", Need: Admin, Summary: "Keep a job's evidence until it is released", Body: body, Answer: record, serve: s.changeHold(events.EvidenceHeld)},
		{Pattern: "POST /v1/jobs/{id}/release", Need: Admin, Summary: "End the hold on a job's evidence", Body: body, Answer: record, serve: s.changeHold(events.EvidenceReleased)},
		{Pattern: "GET /v1/jobs/{id}/holds", Need: Admin, Summary: "List each hold, release and expiry of a job's evidence", Answer: records, serve: s.custody},
		{Pattern: "GET /v1/holds", Need: Admin, Summary: "List the holds that are in force", Answer: records, serve: s.holds},
	}
}

// changeHold passes a request on to the evidence service, which alone writes the store.
func (s *Service) changeHold(event events.CustodyEvent) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, err := readJSON[events.Hold](w, r, s.requestLimit(callerOf(r), maxHold))
		if err != nil {
			return err
		}
		j, err := s.locate(r, r.PathValue("id"))
		if err != nil {
			return err
		}
		record := events.Custody{Event: event, By: callerOf(r).Name, Reason: strings.TrimSpace(body.Reason)}
		if event == events.EvidenceHeld && record.Reason == "" {
			return events.Refuse(events.Invalid, "a hold needs a reason, for whoever comes to release it")
		}
		change := holds.Change{Job: j.Ref, Destination: j.in.Name, Record: record, Unfinished: j.Exists() && j.Receipt == nil}
		if record, err = holds.Make(r.Context(), s.bus, change); err != nil {
			return err
		}
		return writeJSON(w, record)
	}
}

func (s *Service) custody(w http.ResponseWriter, r *http.Request) error {
	j, err := s.locate(r, r.PathValue("id"))
	if err != nil {
		return err
	}
	custody, err := j.in.Custody(j.Ref)
	if err != nil {
		return err
	}
	return writeJSON(w, custody.Records)
}

// holds fails while a destination is out of reach, since a list with some left out would mislead.
func (s *Service) holds(w http.ResponseWriter, r *http.Request) error {
	all := []events.Custody{}
	for _, d := range s.Stores.Destinations() {
		some, err := d.Holds(callerOf(r).Tenant)
		if err != nil {
			return err
		}
		all = append(all, some...)
	}
	slices.SortStableFunc(all, func(a, b events.Custody) int { return a.Time.Compare(b.Time) })
	return writeJSON(w, all)
}
