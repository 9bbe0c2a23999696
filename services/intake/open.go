package intake

import (
	"context"
	"net/http"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// silencePatience outlasts a lease, even on a NATS cluster.
const silencePatience = 30 * time.Second

func (s *Service) openRoutes() []Route {
	return []Route{
		{
			Pattern: "POST /v1/jobs/{id}/network", Need: Submit, Summary: "Narrow an open job's network now, or ask a reviewer for a wider one",
			Body: JSON[events.NetworkChange](), Answer: theStatus, serve: s.changeNetwork,
		},
		relay(s, "stop", Submit, "Save and remove an open job's sandbox until its next command", func(r *events.Request, body *events.Stop) { r.Stop = body }),
		relay(s, "close", Submit, "End a job's open step", func(r *events.Request, body *events.Close) { r.Close = body }),
	}
}

// changeNetwork answers a narrowing only once it is in force.
func (s *Service) changeNetwork(w http.ResponseWriter, r *http.Request) error {
	request, err := newRequest(r)
	if err != nil {
		return err
	}
	ctx, c := r.Context(), callerOf(r)
	asked, err := readJSON[events.NetworkChange](w, r, s.requestLimit(c, maxRequest))
	if err != nil {
		return err
	}
	change, refusal := asked.Canonical()
	if refusal != nil {
		return refusal
	}
	request.Network = &change
	status, err := s.pass(ctx, c, r.PathValue("id"), request)
	if err != nil || change.Narrow == nil {
		return answer(w)(status, err)
	}
	return answer(w)(status, s.poll(ctx, events.Ref{Tenant: c.Tenant, ID: status.ID}, func(j job.Job) (bool, error) {
		// Any later sandbox is made with the change.
		return !j.Live() || s.settle(ctx, j.Assignment.Executor, work.Settle{Job: j.Ref, Revision: status.Revision}), nil
	}))
}

// settle reports whether an executor has done what it is asked. If not, the log says whom to ask next.
func (s *Service) settle(ctx context.Context, executor string, what work.Settle) bool {
	settled, unreached := callExecutor[work.Settled](ctx, s.bus, work.SettleSubject(executor), what)
	return unreached == nil && settled.Done
}

func callExecutor[Answer, Question any](ctx context.Context, b *bus.Bus, subject string, question Question) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*work.TailWait)
	defer cancel()
	return bus.Call[Answer](ctx, b, subject, question)
}

// awaitExecutor holds a command back while the executor that has the job is silent. Logged in that time, the command
// would be lost with it, since nobody could say that it had not begun. After the loss it goes to the next sandbox.
func (s *Service) awaitExecutor(ctx context.Context, ref events.Ref) error {
	giveUp := time.Now().Add(silencePatience)
	return s.poll(ctx, ref, func(j job.Job) (bool, error) {
		if !j.Live() || j.Closed() {
			return true, nil
		}
		_, unreached := callExecutor[work.Settled](ctx, s.bus, work.SettleSubject(j.Assignment.Executor), work.Settle{Job: ref})
		if unreached != nil && time.Now().After(giveUp) {
			return true, events.Refuse(events.Unavailable, "the executor of the job %s does not answer, so the command was not sent", ref.ID)
		}
		return unreached == nil, nil
	})
}
