package ceiling

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Field is the path of one of a ceiling's rules in the config.
func Field(ceiling, rule string) string {
	return strictyaml.Key("policy.ceilings", ceiling) + "." + rule
}

// Check finds what is wrong within a policy, and puts its network rules in canonical form.
func (p Policy) Check() contract.Problems {
	var problems contract.Problems
	if p.Given() && p.Version == "" {
		problems.Add(contract.Problem{Field: "policy.version", Message: "is missing", Fix: "give the policy a name for refusals and evidence to quote, such as a date"})
	}
	taken := map[[2]string]string{}
	for _, c := range p.All() {
		k := checker{name: c.Name, problems: &problems}
		k.ancestry(p, c)
		k.rules(p.Ceilings[c.Name])
		for _, tenant := range c.Tenants {
			for _, class := range c.classes() {
				if other, ok := taken[[2]string{tenant, class}]; ok && other != c.Name {
					k.report("data_classes", fmt.Sprintf("the ceiling %s also covers the tenant %q with the data class %s", other, tenant, class), "give the two different tenants or data_classes")
				}
				taken[[2]string{tenant, class}] = c.Name
			}
		}
	}
	return problems
}

type checker struct {
	name     string
	problems *contract.Problems
}

func (k checker) report(rule, message, fix string) {
	k.problems.Add(contract.Problem{Field: Field(k.name, rule), Message: message, Fix: fix})
}

func (k checker) ancestry(p Policy, c Ceiling) {
	if _, ok := p.Ceilings[c.Extends]; c.Extends != "" && !ok {
		k.report("extends", "no ceiling is named "+strictyaml.Quote(c.Extends), strictyaml.Suggest(c.Extends, slices.Sorted(maps.Keys(p.Ceilings))))
	}
	if names, circular := p.lineage(c.Name); circular {
		k.report("extends", "goes round in a circle: "+strings.Join(names, ", "), "remove it from one of them")
	}
	if len(c.Tenants) == 0 && !slices.ContainsFunc(p.All(), func(other Ceiling) bool { return other.Extends == c.Name }) {
		k.report("tenants", "is missing, so the ceiling covers no job", `list them, or write ["*"]`)
	}
}

// rules checks a ceiling as it was written, so that a fault is not reported again for each that inherits it.
func (k checker) rules(c Ceiling) {
	for i, class := range c.DataClasses {
		if class == "" || strings.Contains(class, Any) {
			k.report(strictyaml.Index("data_classes", i), "must name one class, so that a misspelt or invented one gets nothing", "list each, and "+NoClass+" for a job that gives none")
		}
	}
	for i, approval := range c.Approvals {
		oneOf(k, strictyaml.Index("approvals", i), approval, Result, PullRequestCreation, ProductionAction)
	}
	oneOf(k, "isolation", c.Isolation, "", contract.Namespace, contract.GVisor, contract.MicroVM)
	for resource, access := range c.Authority {
		oneOf(k, strictyaml.Key("authority", resource), access, contract.None, contract.Read, contract.Write)
	}
	network := c.Network.terms()
	for _, p := range network.Check() {
		k.report("network."+p.Field, p.Message, p.Fix)
	}
	k.lists(c)
	k.numbers(c)
	k.drives(c)
}

func (k checker) lists(c Ceiling) {
	for rule, list := range map[string][]string{"data_classes": c.DataClasses, "regions": c.Regions, "stores.regions": c.Stores.Regions, "stores.evidence": c.Stores.Evidence} {
		if list != nil && len(list) == 0 {
			k.report(rule, "is empty, so no job could run", "list at least one, or remove it")
		}
	}
	for rule, names := range map[string]Names{
		"images": c.Images, "repositories": c.Repositories, "credentials": c.Credentials, "actions": c.Actions,
		"stores.evidence": c.Stores.Evidence, "stores.inputs": c.Stores.Inputs, "stores.drives": c.Stores.Drives,
		"drives.read": c.Drives.Read, "drives.write": c.Drives.Write,
	} {
		for i, name := range names {
			if !doublestar.ValidatePattern(name) {
				k.report(strictyaml.Index(rule, i), strictyaml.Quote(name)+" is not a valid glob", "close each [ and {")
			}
		}
	}
	if IsGlob(c.Stores.Destinations()[0]) {
		k.report("stores.evidence[0]", "is the destination of a contract that names none, so it cannot be a glob", "put a destination's name first")
	}
}

// numbers holds each bound to what a contract could say, since it takes the place of what one leaves out.
func (k checker) numbers(c Ceiling) {
	const shortest = contract.Duration(time.Second)
	if c.SessionTimeout%shortest != 0 {
		k.report("session_timeout", "is not a whole number of seconds", "write it like 90s or 2h")
	}
	job := contract.Job{Timeout: c.Timeout, Contract: &contract.Contract{
		Control:   contract.ControlPlane{MaxAttempts: c.MaxAttempts},
		Execution: contract.ExecutionPlane{Resources: c.Resources, Limits: c.Limits, SessionTimeoutSeconds: c.sessionSeconds()},
	}}
	if days := c.RetainDays; days != nil {
		job.Contract.Evidence.RetainDays = max(days.Min, days.Max)
		if days.Min < 0 || days.Max != 0 && days.Max < days.Min {
			k.report("retain_days", "is not a range of days", "write it like {min: 30, max: 365}")
		}
	}
	problems, _ := errors.AsType[contract.Problems](withLifetimes(job, c.Sandbox).Check())
	asRule := strings.NewReplacer(controlField, "", executionField, "", evidenceField, "", "_seconds", "")
	for _, p := range problems {
		k.report(asRule.Replace(p.Field), p.Message, p.Fix)
	}
}

func oneOf[T ~string](k checker, rule string, value T, known ...T) {
	if slices.Contains(known, value) {
		return
	}
	var words []string
	for _, word := range known {
		if word != "" {
			words = append(words, string(word))
		}
	}
	k.report(rule, "unknown value "+strictyaml.Quote(string(value)), strictyaml.Suggest(string(value), words))
}

// IsGlob reports whether an entry of Names may stand for more than one name.
func IsGlob(entry string) bool { return strings.ContainsAny(entry, `*?[{\`) }
