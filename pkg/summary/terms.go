package summary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
)

// prose is some sentences.
type prose []string

func (p *prose) say(when bool, format string, args ...any) {
	if when {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

// and joins words as a sentence does.
func and[T any](items []T) string {
	words := texts(items)
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

func texts[T any](items []T) []string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	return words
}

// inWords looks each code up, and keeps one of a later release as it is.
func inWords[T ~string](codes []T, words map[T]string) string {
	var all []string
	for _, code := range codes {
		all = append(all, cmp.Or(words[code], string(code)))
	}
	return and(all)
}

func (r record) terms() []Term {
	terms := []Term{}
	for _, topic := range []struct {
		name  string
		write func(*prose)
	}{
		{"Contract", r.origin}, {"Sandbox", r.sandbox}, {"Files", r.files}, {"Network", r.network}, {"Credentials", r.credentials},
		{"Limits", r.limits}, {"Scope", r.scope}, {"Promotion", r.promotion}, {"Evidence", r.keeping},
	} {
		var p prose
		if topic.write(&p); len(p) > 0 {
			terms = append(terms, Term{Topic: topic.name, Text: strings.Join(p, " ")})
		}
	}
	return terms
}

func (r record) origin(p *prose) {
	c := r.run.Contract
	p.say(r.run.ContractName != "", "It is %s, which the operator registered.", r.run.ContractName)
	p.say(c.JobType != "", "The work is %s.", c.JobType)
	p.say(c.BusinessSurface != "", "It touches %s.", c.BusinessSurface)
	p.say(c.Owner != "", "Its owner is %s.", c.Owner)
}

func (r record) sandbox(p *prose) {
	e := r.run.Contract.Execution
	if e.Runtime == contract.FunctionRuntime {
		p.say(true, "No code of the job's runs.")
		return
	}
	class := inWords([]contract.Isolation{e.Isolation}, map[contract.Isolation]string{
		contract.Namespace: "a sandbox that may share the host's kernel", contract.GVisor: "gVisor or a microVM", contract.MicroVM: "a microVM",
	})
	image := "the image " + e.Image
	if cmp.Or(e.Image, contract.HostImage) == contract.HostImage {
		image = "the host's own tools"
	}
	p.say(true, "Its code runs in %s, with %s.", class, image)
	p.say(e.Region != "", "It runs in %s.", e.Region)
	p.say(len(e.FailoverRegions) > 0, "While that is down it may use %s.", and(e.FailoverRegions))
	p.say(len(e.Commands) > 0, "It may start only %s.", and(e.Commands))
}

func (r record) files(p *prose) {
	e := r.run.Contract.Execution
	if e.Runtime == contract.FunctionRuntime {
		return
	}
	p.say(true, "It may write to %s.", cmp.Or(and(e.Filesystem.Write), "nothing"))
	for _, d := range e.Drives {
		p.say(d.Writes(), "What it writes under %s stays in the drive %s.", d.Path, d.Name)
		p.say(!d.Writes(), "It reads the drive %s, at %s.", d.Name, d.Path)
	}
	p.say(e.Persistent || r.run.Contract.Cleanup.KeepsWorkspace(), "Its files outlive the job, until they expire.")
}

func (r record) network(p *prose) {
	n := r.run.Contract.Execution.Network
	switch {
	case n.Initial == contract.AllowAll:
		p.say(true, "It may reach any public address.")
		p.say(len(n.Allow) > 0, "It has rules for %s.", and(rules(n.Allow)))
	case len(n.Allow) > 0:
		p.say(true, "It may reach only %s.", and(rules(n.Allow)))
	default:
		p.say(true, "It has no network.")
	}
	p.say(len(n.Deny) > 0, "It may never reach %s.", and(rules(n.Deny)))
	p.say(slices.Contains(r.run.Contract.Control.PauseBefore, contract.ScopeExpansion), "A reviewer may grant it more.")
}

// rules writes each as people would, where NetworkRule.String would write JSON. The order of its lists means nothing.
func rules(list []contract.NetworkRule) []string {
	words := make([]string, len(list))
	for i, rule := range list {
		plain := contract.NetworkRule{Host: rule.Host}
		if len(rule.Ports) == 1 {
			plain.Ports = rule.Ports
		}
		var p prose
		p.say(len(rule.Ports) > 1, "ports %s", set(rule.Ports))
		p.say(len(rule.Methods) > 0, "%s", set(rule.Methods))
		p.say(len(rule.Paths) > 0, "%s", set(rule.Paths))
		p.say(rule.TLS != "", "TLS %s", rule.TLS)
		if words[i] = plain.String(); len(p) > 0 {
			words[i] += " (" + strings.Join(p, "; ") + ")"
		}
	}
	return words
}

func (r record) credentials(p *prose) {
	authority := r.run.Contract.Execution.Authority
	p.say(len(r.run.Grants) == 0, "It is granted none.")
	p.say(len(r.run.Grants) > 0, "The gateway adds %s to its requests; the sandbox holds no secret.", and(r.run.Grants))
	var may []string
	for _, resource := range slices.Sorted(maps.Keys(authority)) {
		if access := authority[resource]; access != contract.None {
			may = append(may, fmt.Sprintf("%s %s", access, resource))
		}
	}
	p.say(len(may) > 0, "Its authority is to %s.", and(may))
}

func (r record) limits(p *prose) {
	c := r.run.Contract
	if r.plan != nil {
		p.say(r.plan.Timeout > 0, "The job ends after %s.", r.plan.Timeout)
		p.say(r.plan.Sandbox.IdleTimeout > 0, "Its sandbox stops once it has been idle for %s.", r.plan.Sandbox.IdleTimeout)
		p.say(r.plan.Sandbox.MaxLifetime > 0, "Its sandbox may be used for %s in all.", r.plan.Sandbox.MaxLifetime)
	}
	if c.Execution.Runtime != contract.FunctionRuntime {
		p.say(true, "A sandbox lives for at most %s.", contract.Duration(c.Execution.SessionTimeout()))
		p.say(c.Execution.Resources != contract.Resources{}, "It has %s.", resources(c.Execution.Resources))
	}
	p.say(c.Control.ApprovalTimeout > 0, "A review may take %s.", c.Control.ApprovalTimeout)
	p.say(c.Control.MaxAttempts > 1, "If the platform fails, it is tried up to %d times.", c.Control.MaxAttempts)
}

func resources(r contract.Resources) string {
	var p prose
	p.say(r.CPU > 0, "%g CPU", r.CPU)
	p.say(r.Memory > 0, "%s of memory", r.Memory)
	p.say(r.Disk > 0, "%s of disk", r.Disk)
	p.say(r.Processes > 0, "%d processes", r.Processes)
	return and(p)
}

func (r record) scope(p *prose) {
	scopes := r.scopes()
	p.say(len(scopes) == 0 && r.plan != nil, "The diff may change any file.")
	for _, s := range scopes {
		p.say(len(s.Paths) > 0, "The diff may change only %s.", and(s.Paths))
		p.say(len(s.Exclude) > 0, "It may not touch %s.", and(s.Exclude))
		p.say(s.MaxFiles > 0, "It may change at most %s.", Count(s.MaxFiles, "file"))
		p.say(s.MaxLines > 0, "It may add and remove at most %s.", Count(s.MaxLines, "line"))
	}
}

var conditionWords = map[contract.Condition]string{
	contract.DiffWithinScope: "the diff is within scope", contract.RequiredTestsPass: "the required checks pass", contract.ReviewerApproves: "a reviewer approves",
}

// ConditionWords puts a condition into words, such as "the required checks pass".
func ConditionWords(c contract.Condition) string { return cmp.Or(conditionWords[c], string(c)) }

func (r record) promotion(p *prose) {
	c := r.run.Contract
	p.say(len(c.Evidence.PromoteIf) > 0, "It succeeds only if %s.", inWords(c.Evidence.PromoteIf, conditionWords))
	p.say(len(r.run.Actions) == 0, "It calls no action.")
	for _, name := range slices.Sorted(maps.Keys(r.run.Actions)) {
		action := r.run.Actions[name]
		if r.plan != nil && r.plan.Promote != nil && r.plan.Promote.Action == name {
			p.say(true, "Its result is promoted by %s, which writes to %s.", name, action.Target)
		} else {
			p.say(true, "It may call %s, which writes to %s.", name, action.Target)
		}
		p.say(slices.Contains(c.Control.PauseBefore, action.Pause), "That waits for a reviewer.")
	}
}

func (r record) keeping(p *prose) {
	e := r.run.Contract.Evidence
	p.say(len(e.Required) > 0, "It must record %s.", inWords(e.Required, map[contract.Item]string{
		contract.InputManifestHash: "its inputs", contract.ImageAndPolicyVersion: "the image and the policy", contract.RedactedToolTrace: "its tool trace",
		contract.GitDiff: "the diff", contract.TestsWithExitStatus: "each check's exit status", contract.DeniedNetworkAttempts: "denied requests",
		contract.UnresolvedRisks: "open risks",
	}))
	p.say(e.RetainDays > 0, "The evidence is kept for at least %s.", Count(e.RetainDays, "day"))
}

// Count writes "1 file" or "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
