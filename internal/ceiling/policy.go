package ceiling

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Policy is the operator's ceilings. Its zero value covers no job.
type Policy struct {
	// Version is the operator's own name for it, which refusals and evidence quote.
	Version  string             `json:"version"`
	Ceilings map[string]Ceiling `json:"ceilings"`
}

// Given reports whether the operator wrote a policy.
func (p Policy) Given() bool { return p.Version != "" || len(p.Ceilings) > 0 }

// Select returns the ceiling on a tenant's jobs of a data class, which is empty for a job that gives none. The
// error is an *events.Error.
func (p Policy) Select(tenant, class string) (*Ceiling, error) {
	byClass := p.Of(tenant)
	if c, ok := byClass[cmp.Or(class, NoClass)]; ok {
		return &c, nil
	}
	return nil, refusal(contract.Problems{p.uncovered(tenant, class, slices.Sorted(maps.Keys(byClass)))})
}

// Of returns a tenant's ceilings, by data class.
func (p Policy) Of(tenant string) map[string]Ceiling {
	all, byClass := p.All(), map[string]Ceiling{}
	for _, who := range []string{Any, tenant} {
		for _, c := range all {
			for _, class := range c.classes() {
				if slices.Contains(c.Tenants, who) {
					byClass[class] = c
				}
			}
		}
	}
	return byClass
}

func refusal(problems contract.Problems) error {
	if len(problems) == 0 {
		return nil
	}
	return &events.Error{Code: events.AbovePolicy, Message: problems.Error(), Problems: problems}
}

func (p Policy) uncovered(tenant, class string, covered []string) contract.Problem {
	if !p.Given() {
		return contract.Problem{Message: "the operator's config has tenants and no policy, so no ceiling covers any job", Fix: "ask the operator to add one under policy.ceilings"}
	}
	none := fmt.Sprintf("no ceiling of policy version %q covers the tenant %s", p.Version, tenant)
	if len(covered) == 0 {
		return contract.Problem{Message: none, Fix: "ask the operator to add it to one under policy.ceilings"}
	}
	job := "with no data class"
	if class != "" {
		job = "with the data class " + strictyaml.Quote(class)
	}
	return contract.Problem{
		Field: "input." + contract.DataClassInput, Message: none + " " + job,
		Fix: "give the one that fits the job's data: " + strings.Join(covered, ", "),
	}
}

func (c Ceiling) classes() []string {
	if len(c.DataClasses) == 0 {
		return []string{NoClass}
	}
	return c.DataClasses
}

// All returns the ceilings in the order of their names, each with the rules that it inherits, and with rules in
// place of its host sets.
func (p Policy) All() []Ceiling {
	var all []Ceiling
	for _, name := range slices.Sorted(maps.Keys(p.Ceilings)) {
		var c Ceiling
		ancestors, _ := p.lineage(name)
		for _, ancestor := range ancestors {
			inherit(reflect.ValueOf(&c).Elem(), reflect.ValueOf(p.Ceilings[ancestor]))
		}
		c.Name, c.Version = name, p.Version
		c.Network.Allow, c.Network.Deny = contract.ExpandAllow(c.Network.Allow...), contract.ExpandDeny(c.Network.Deny...)
		all = append(all, c)
	}
	return all
}

// lineage lists a ceiling and those that it extends, nearest first.
func (p Policy) lineage(name string) (names []string, circular bool) {
	for ; name != "" && !slices.Contains(names, name); name = p.Ceilings[name].Extends {
		names = append(names, name)
	}
	return names, name != ""
}

// inherit fills in each field that was left out. A list that was written, even as [], stays whole. It uses
// reflection so that no rule added later can be forgotten.
func inherit(own, parent reflect.Value) {
	switch {
	case own.Kind() == reflect.Struct:
		for i := range own.NumField() {
			inherit(own.Field(i), parent.Field(i))
		}
	case own.IsZero():
		own.Set(parent)
	}
}
