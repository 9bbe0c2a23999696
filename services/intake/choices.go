package intake

import (
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

// choices tells a dashboard which buttons to offer. Each request is still judged when it is made.
func (s *Service) choices(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	c, offered := callerOf(r), []events.Choice{}
	requests := map[string]events.Request{
		"approve": {Approve: &events.Review{}}, "reject": {Reject: &events.Review{}}, "resolve": {Resolve: &events.Resolution{}},
		"rerun": {Rerun: &events.Rerun{}}, "signal": {Signal: &events.Signal{}}, "cancel": {Cancel: &events.Cancel{}},
	}
	for _, choice := range j.Choices() {
		request := requests[choice.Verb]
		if s.permit(c, needOf(request)) != nil {
			continue
		}
		if err := s.checkIndependence(c, j, request); err != nil {
			choice.Barred = err.Error()
		}
		offered = append(offered, choice)
	}
	if retryable(j) == nil && s.permit(c, Submit) == nil {
		offered = append(offered, events.Choice{Verb: "retry"})
	}
	return writeJSON(w, offered)
}
