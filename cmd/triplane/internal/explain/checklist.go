package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func list[T any](items []T) string {
	var words []string
	for _, item := range items {
		words = append(words, fmt.Sprint(item))
	}
	return cmp.Or(strings.Join(words, ", "), "none")
}

// runsCode is true of a bare contract that would let a job do so.
func (s subject) runsCode() bool {
	if len(s.Steps) == 0 {
		return s.Contract.Execution.Runtime != contract.FunctionRuntime
	}
	return slices.ContainsFunc(slices.Concat(s.Setup, s.Steps, s.Checks), contract.Step.Sandboxed)
}

func (s subject) actions() []string {
	names := slices.Clone(s.Contract.Control.Actions)
	if s.Promote != nil && !slices.Contains(names, s.Promote.Action) {
		names = append(names, s.Promote.Action)
	}
	return names
}

// pauses reports whether pause_before covers an action. For one that the config does not have, it must
// cover both kinds.
func (s subject) pauses(name string) bool {
	before := s.Contract.Control.PauseBefore
	push, post := slices.Contains(before, contract.PullRequestCreation), slices.Contains(before, contract.ProductionAction)
	if action, ok := s.config.Actions[name]; ok {
		return action.HTTP != nil && post || action.HTTP == nil && push
	}
	return push && post
}

func (s subject) reviewed() bool {
	return slices.Contains(s.Contract.Evidence.PromoteIf, contract.ReviewerApproves) || s.Promote != nil && s.pauses(s.Promote.Action)
}

func (s subject) trust() Answer {
	a := Answer{Question: "Whose code runs, and behind what boundary?", Answer: "Only the operator's actions run. There is no job code."}
	if isolation := s.Contract.Execution.Isolation; s.runsCode() {
		a.Answer = fmt.Sprintf("Every command is untrusted, and runs in a sandbox of the class %s or a stronger one.", isolation)
		if commands := s.Contract.Execution.Commands; len(commands) > 0 {
			a.Answer += fmt.Sprintf(" It may start only %s, which is a guard rail and no boundary.", strings.Join(commands, ", "))
		}
		a.warn(isolation == contract.Namespace, "that class shares the host's kernel, which is no boundary against a determined attacker")
	}
	return a
}

func (s subject) recovery() Answer {
	attempts := s.Contract.Control.MaxAttempts
	a := Answer{
		Question: "Where does it go on after a crash?",
		Answer:   fmt.Sprintf("At the first unfinished step, from the checkpoint before it. max_attempts is %d.", attempts),
	}
	a.warn(attempts == 1 && s.runsCode(), "one lost executor fails the job")
	for _, resource := range slices.Sorted(maps.Keys(s.Contract.Execution.Authority)) {
		a.warn(s.Contract.Execution.Authority[resource] == contract.Write && attempts > 1,
			"an interrupted step runs again, and would repeat what it wrote to %s", resource)
	}
	return a
}

func (s subject) detachment() Answer {
	a := Answer{
		Question: "Can the caller leave, and come back?",
		Answer:   "Yes. A submission returns an id once it is stored, and status, logs and evidence are read by that id.",
	}
	for _, step := range s.Steps {
		a.warn(step.WaitFor != "" && step.Timeout == 0 && s.Timeout == 0, "%s waits for ever if its signal never comes: give it a timeout", step.Name)
	}
	return a
}

func (s subject) idempotency() Answer {
	a := Answer{Question: "What keeps a repeat from doing the work twice?"}
	switch parts := s.Contract.Control.IdempotencyKey; {
	case len(parts) > 0:
		a.Answer = "The inputs " + list(parts) + " identify the job."
	case s.IdempotencyKey != "":
		a.Answer = "The job's own idempotency_key identifies it."
	default:
		a.Answer = "Nothing: each submission is a new job."
		a.warn(true, "a producer that submits twice gets two jobs: set control_plane.idempotency_key")
	}
	for _, name := range s.actions() {
		action, ok := s.config.Actions[name]
		a.warn(!ok, "how the action %s is reconciled is not known here: give the operator's config with --config", name)
		if post := action.HTTP; post != nil {
			a.warn(post.Reconcile == "" && !post.Deduplicates, "%s has no reconcile URL and does not deduplicate, so after a crash a person must decide", name)
		}
	}
	if len(s.actions()) > 0 {
		a.Answer += " Each action is logged before it writes, and asked about before it is tried again."
	}
	return a
}

func (s subject) credentials() Answer {
	terms := s.Contract.Execution
	var reach, trusted []string
	for _, resource := range slices.Sorted(maps.Keys(terms.Authority)) {
		if access := terms.Authority[resource]; access != contract.None {
			reach = append(reach, fmt.Sprintf("%s (%s)", resource, access))
		}
	}
	for _, name := range s.actions() {
		if action := s.config.Actions[name]; action.HTTP != nil && action.HTTP.Credential != "" {
			trusted = append(trusted, action.HTTP.Credential)
		} else if push := action.Push(); push != nil && push.Credential != "" {
			trusted = append(trusted, push.Credential)
		}
	}
	grants := s.config.Grants(terms)
	a := Answer{
		Question: "Which credentials are used, and where?",
		Answer: fmt.Sprintf("The sandbox holds none. Its authority: %s. Added by the gateway: %s. Kept in the control plane: %s.",
			list(reach), list(grants), list(trusted)),
	}
	for _, name := range grants {
		credential := s.config.Credentials[name]
		a.warn(len(credential.Paths) == 0, "%s is sent for any path of %s", name, credential.Host)
		a.warn(credential.Rate.Requests == 0, "%s has no rate", name)
		a.warn(credential.PlainHTTP, "%s may travel without TLS", name)
	}
	return a
}

func (s subject) persistence() Answer {
	a := Answer{Question: "What is kept of the workspace?", Answer: "Nothing but the diff and the artifacts."}
	if s.Contract.Cleanup.KeepsWorkspace() || s.Contract.Execution.Persistent {
		a.Answer = "Its files outlive the job, until they expire."
		if own, usual := s.SandboxTerms().Snapshots, contract.DefaultRetention(); s.Contract.Execution.Persistent {
			a.Answer = fmt.Sprintf("Its files outlive the job, in the sandbox's last %d snapshots, each for %s.",
				cmp.Or(own.KeepLast, usual.KeepLast), cmp.Or(own.ExpireAfter, usual.ExpireAfter))
		}
		a.warn(true, "those files are not redacted")
	}
	s.drives(&a)
	s.setupCache(&a)
	return a
}

func (s subject) pinning() Answer {
	terms := s.Contract.Execution
	a := Answer{Question: "Are the image and the region fixed?", Answer: "No image is started."}
	if s.runsCode() {
		image := cmp.Or(terms.Image, s.config.Images.Default)
		_, named, _ := strings.Cut(image, "@")
		digest := cmp.Or(named, terms.ImageDigest, "any")
		if !events.ValidDigest(digest) && image != "" && image != contract.HostImage {
			digest = "the one that its tag stands for when the job is accepted"
		}
		a.Answer = fmt.Sprintf("Image: %s. Digest: %s. Region: %s.", cmp.Or(image, "the operator's default"), digest, cmp.Or(terms.Region, "any"))
		a.warn(terms.ImageDigest == "" && named == "", "no digest pins the image, so two runs may have different tools")
		a.warn(terms.Region == "", "no region is named, so the data goes wherever an executor is")
	}
	return a
}

func (s subject) evidence() Answer {
	terms := s.Contract.Evidence
	a := Answer{
		Question: "What is known before anything is promoted?",
		Answer:   fmt.Sprintf("Evidence is sealed before any review or action. Required: %s. Conditions: %s.", list(terms.Required), list(terms.PromoteIf)),
	}
	a.warn(len(terms.Required) == 0, "no item is required, so a job can succeed with gaps in its evidence")
	a.warn(terms.RetainDays == 0, "retain_days does not say how long the evidence must be kept")
	if s.Promote != nil {
		a.warn(!s.reviewed(), "%s is called with no review", s.Promote.Action)
		a.warn(s.runsCode() && !slices.ContainsFunc(s.Checks, func(c contract.Step) bool { return !c.Optional() }), "no required check guards the promotion")
	}
	for i, step := range s.Steps {
		approved := i > 0 && s.Steps[i-1].Approval != ""
		a.warn(step.Action != "" && !approved && !s.pauses(step.Action), "the step %s calls %s with no review, and promote_if does not gate it", step.Name, step.Action)
	}
	return a
}

func (s subject) failure() Answer {
	terms := s.Contract.Execution
	limit := "has no timeout"
	if s.Timeout > 0 {
		limit = "ends after " + s.Timeout.String()
	}
	a := Answer{
		Question: "What happens on a timeout, a cancellation or a lost region?",
		Answer: fmt.Sprintf("A sandbox ends after %s, and the job %s. Either, or a cancellation, kills its processes, revokes its grants and leaves a receipt. Failover regions: %s.",
			contract.Duration(terms.SessionTimeout()), limit, list(terms.FailoverRegions)),
	}
	unbounded := func(step contract.Step) bool { return step.Approval != "" && step.Timeout == 0 }
	a.warn((s.reviewed() || len(s.Contract.Control.PauseBefore) > 0 || slices.ContainsFunc(s.Steps, unbounded)) && s.Timeout == 0 && s.Contract.Control.ApprovalTimeout == 0,
		"a review may wait for ever: set control_plane.approval_timeout")
	a.warn(terms.Region != "" && len(terms.FailoverRegions) == 0, "the job cannot run while its one region is down")
	return a
}
