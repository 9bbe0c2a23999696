package intake

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
)

const (
	// maxRequest bounds a signal's payload and a comment, which are kept in the job's log.
	maxRequest   = 64 * contract.KiB
	maxRequestID = 128
	// verdictPatience is how long a caller waits for the scheduler.
	verdictPatience = 15 * time.Second
)

func (s *Service) requestRoutes() []Route {
	return []Route{
		relay(s, "cancel", Submit, "Stop a job", func(r *events.Request, body *events.Cancel) { r.Cancel = body }),
		relay(s, "signal", Submit, "Send a signal", func(r *events.Request, body *events.Signal) { r.Signal = body }),
		relay(s, "approve", Review, "Approve sealed evidence", func(r *events.Request, body *events.Review) { r.Approve = body }),
		relay(s, "reject", Review, "Reject a job that waits for a review", func(r *events.Request, body *events.Review) { r.Reject = body }),
		relay(s, "rerun", Review, "Run a check again", func(r *events.Request, body *events.Rerun) { r.Rerun = body }),
		relay(s, "resolve", Review, "Settle an action whose outcome is unknown", func(r *events.Request, body *events.Resolution) { r.Resolve = body }),
		{Pattern: "GET /v1/jobs/{id}/choices", Need: Read, Summary: "List what the caller could ask of a job just now", Answer: JSON[[]events.Choice](), serve: s.choices},
	}
}

// newRequest takes its id from the caller, if they gave one, so that sending it twice does no harm.
func newRequest(r *http.Request) (events.Request, error) {
	id := cmp.Or(r.Header.Get(events.RequestIDHeader), events.NewID())
	if len(id) > maxRequestID {
		return events.Request{}, events.Refuse(events.Invalid, "%s is longer than %d bytes", events.RequestIDHeader, maxRequestID)
	}
	return events.Request{ID: id}, nil
}

// relay makes the route for one kind of request, whose body is a T.
func relay[T any](s *Service, verb string, need Need, summary string, set func(*events.Request, *T)) Route {
	route := Route{Pattern: "POST /v1/jobs/{id}/" + verb, Need: need, Summary: summary, Body: JSON[T](), Answer: theStatus}
	route.serve = func(w http.ResponseWriter, r *http.Request) error {
		request, err := newRequest(r)
		if err != nil {
			return err
		}
		body, warnings, err := readLenientJSON[T](w, r, s.requestLimit(callerOf(r), maxRequest))
		if err != nil {
			return err
		}
		set(&request, &body)
		return answer(w, warnings...)(s.pass(r.Context(), callerOf(r), r.PathValue("id"), request))
	}
	return route
}

// pass takes a request about a job, however it came, and returns the job's status after it.
func (s *Service) pass(ctx context.Context, c auth.Caller, id string, request events.Request) (events.Status, error) {
	if err := s.permit(c, needOf(request)); err != nil {
		return events.Status{}, err
	}
	j, err := s.find(ctx, c, id)
	if err != nil {
		return events.Status{}, err
	}
	request = c.Sign(request)
	if err := cmp.Or(checkRepeat(j, request), s.checkIndependence(c, j, request), s.checkGrants(j, request)); err != nil {
		return events.Status{}, err
	}
	return s.ask(ctx, j.Ref, request)
}

// needOf is what a request asks of its caller.
func needOf(r events.Request) Need {
	switch verbOf(r) {
	case "cancel", "signal", "network", "stop", "close":
		return Submit
	case "approve", "reject", "rerun", "resolve":
		return Review
	default:
		return ""
	}
}

// verbOf names what a request asks for, and is empty unless that is exactly one thing.
func verbOf(r events.Request) string {
	asked := map[string]bool{
		"submit": r.Submit != nil, "cancel": r.Cancel != nil, "signal": r.Signal != nil,
		"approve": r.Approve != nil, "reject": r.Reject != nil, "rerun": r.Rerun != nil, "resolve": r.Resolve != nil,
		"command": r.Command != nil, "network": r.Network != nil, "stop": r.Stop != nil, "close": r.Close != nil,
	}
	maps.DeleteFunc(asked, func(_ string, set bool) bool { return !set })
	if len(asked) != 1 {
		return ""
	}
	return slices.Collect(maps.Keys(asked))[0]
}

// checkRepeat refuses a request that the scheduler would take for a repeat of a different one, and so ignore.
func checkRepeat(j job.Job, r events.Request) error {
	for _, earlier := range j.Requests() {
		if earlier.ID == r.ID && earlier.By == r.By && verbOf(*earlier) != verbOf(r) {
			return events.Refuse(events.Conflict, "you used the request id %q to %s this job: give each request its own", r.ID, verbOf(*earlier))
		}
	}
	return nil
}

// checkIndependence keeps whoever asked for a job from letting its writes go ahead. There is no race for the
// scheduler to settle: a job takes no command, and so gains no submitter, while it waits for a person.
func (s *Service) checkIndependence(c auth.Caller, j job.Job, r events.Request) error {
	alone := c.Operator && len(s.Config.Tenants) == 0
	if ceiling := j.Submission.Ceiling; r.Approve == nil && r.Resolve == nil || alone || ceiling != nil && ceiling.SelfApproval {
		return nil
	}
	const remedy = "ask another reviewer, or have the operator's policy allow self_approval"
	for _, submitter := range submitters(j) {
		switch {
		case c.Is(submitter):
			return events.Refuse(events.Forbidden, "%s submitted this job, or an earlier try or a command of it, and so cannot %s it: %s", c.Name, verbOf(r), remedy)
		case slices.Contains(c.Makers, submitter):
			return events.Refuse(events.Forbidden, "this token comes from %s, who submitted the job, and so cannot %s it: %s", submitter, verbOf(r), remedy)
		}
	}
	return nil
}

// submitters names whoever submitted a job or a try before it, sent it a command, or asked for a wider network.
func submitters(j job.Job) []string {
	names := slices.Concat(j.Submission.EarlierSubmitters, []string{j.Log[0].Request.By}, j.Senders(), j.Started().Authors)
	for _, r := range j.Requests() {
		if r.Network != nil && len(r.Network.Widen) > 0 {
			names = append(names, r.By)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// checkGrants refuses to end a wait if the commands after it would fail for want of a credential, as when the
// server was started from a shell without it.
func (s *Service) checkGrants(j job.Job, r events.Request) error {
	if !s.SharesSecrets || j.Wait == nil || r.Cancel != nil || r.Reject != nil || r.Rerun == nil && !j.HasCommandsLeft() {
		return nil
	}
	for _, name := range append([]string{s.Config.Repositories[j.Submission.Repository].Credential}, j.Submission.Grants...) {
		if _, err := s.Config.Secret(name); err != nil {
			return events.Refuse(events.Conflict, "the job's next commands cannot run on this server: %v", err)
		}
	}
	return nil
}

// ask returns the scheduler's verdict on a request: a refusal, or the job's status after it.
func (s *Service) ask(ctx context.Context, ref events.Ref, request events.Request) (events.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, verdictPatience)
	defer cancel()
	verdict, err := bus.Ask(ctx, s.bus, bus.InboxSubject(ref), request)
	if errors.Is(err, nats.ErrMaxPayload) {
		return events.Status{}, events.Refuse(events.TooLarge, "written out in full, the request is larger than the %s that NATS carries", contract.Size(s.bus.Conn.MaxPayload()))
	}
	if err != nil {
		return events.Status{}, events.Refuse(events.Unavailable, "no scheduler has answered; the request for the job %s may still take effect", ref.ID)
	}
	if verdict.Refusal != nil {
		return events.Status{}, verdict.Refusal
	}
	if head, ok := s.logs.Adopt(ref, verdict.Log); ok {
		return head.Status(), nil
	}
	head, err := s.logs.Load(ctx, ref)
	if err != nil {
		return events.Status{}, err
	}
	return head.Status(), nil
}
