package summary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Fact is one thing that a run was given. What it was not given has no fact.
type Fact struct {
	Aspect Aspect `json:"aspect"`
	Name   string `json:"name"`
	Value  string `json:"value"`
	// Unknown is set if the evidence does not say. Value then says why.
	Unknown bool `json:"unknown,omitempty"`
}

// Aspect is a way in which runs can differ.
type Aspect string

// The aspects. Runs are comparable if they are alike in all but Other.
const (
	Inputs         Aspect = "inputs"
	Commit         Aspect = "commit"
	Image          Aspect = "image"
	NetworkPolicy  Aspect = "network_policy"
	Timeout        Aspect = "timeout"
	Model          Aspect = "model"
	EvidenceSchema Aspect = "evidence_schema"
	Other          Aspect = "other"
)

var aspects = []Aspect{Inputs, Commit, Image, NetworkPolicy, Timeout, Model, EvidenceSchema, Other}

func (a Aspect) rank() int { return slices.Index(aspects, a) }

// Fact returns a value of the basis, which is empty if it is not set or not known.
func (s *Summary) Fact(aspect Aspect, name string) string {
	for _, f := range s.Basis {
		if f.Aspect == aspect && f.Name == name && !f.Unknown {
			return f.Value
		}
	}
	return ""
}

// Words gives the aspect as people write it.
func (a Aspect) Words() string { return strings.ReplaceAll(string(a), "_", " ") }

const notRecorded = "not recorded until the job ends"

type facts []Fact

// add leaves out an empty value.
func (f *facts) add(aspect Aspect, name, value string) {
	if value != "" {
		*f = append(*f, Fact{Aspect: aspect, Name: name, Value: value})
	}
}

// addEach keeps empty values, since an empty variable is not an unset one.
func (f *facts) addEach(aspect Aspect, kind string, values map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		*f = append(*f, Fact{Aspect: aspect, Name: kind + " " + name, Value: values[name]})
	}
}

func (f *facts) addTimeout(name string, timeout contract.Duration) {
	if timeout > 0 {
		f.add(Timeout, name, timeout.String())
	}
}

func (f *facts) unknown(aspect Aspect, name, why string) {
	*f = append(*f, Fact{Aspect: aspect, Name: name, Value: why, Unknown: true})
}

// set writes a list whose order means nothing.
func set[T any](items []T) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(texts(items)))), ", ")
}

func (r record) basis(schema string) []Fact {
	var f facts
	r.inputFacts(&f)
	r.imageFacts(&f)
	r.networkFacts(&f)
	f.addTimeout("sandbox timeout", contract.Duration(r.run.Contract.Execution.SessionTimeout()))
	r.planFacts(&f)
	f.add(Model, "model", r.run.Identifiers["model"])
	f.add(EvidenceSchema, "schema", schema)
	r.otherFacts(&f)
	slices.SortStableFunc(f, func(a, b Fact) int { return a.Aspect.rank() - b.Aspect.rank() })
	return f
}

func (r record) inputFacts(f *facts) {
	in := r.run.Inputs
	f.addEach(Inputs, "input", in.Values)
	f.addEach(Inputs, "variable", in.Env)
	f.addEach(Inputs, "file", in.Files)
	f.add(Inputs, "snapshot", in.Snapshot)
	for _, d := range in.Drives {
		f.add(Inputs, "drive "+d.Name, cmp.Or(d.Content.Digest, "empty"))
	}
	switch {
	case in.Source != nil && in.Base == nil:
		f.unknown(Commit, "tree", "never checked out")
	case in.Source != nil:
		f.add(Commit, "commit", in.Base.Commit)
		// A folder is taken with its uncommitted edits, which only the tree shows.
		f.add(Commit, "tree", in.Base.Tree)
	}
}

// imageFacts goes by content: two names of one image are no difference.
func (r record) imageFacts(f *facts) {
	var versions, platforms []string
	for _, a := range r.run.Attempts {
		versions, platforms = append(versions, a.ImageVersion), append(platforms, a.Platform)
	}
	if r.run.Contract.Execution.Runtime != contract.FunctionRuntime {
		f.add(Image, "image", cmp.Or(r.run.ImageDigest, set(versions), r.run.Image))
	}
	f.add(Other, "image name", r.run.ImageReference)
	f.add(Other, "platform", set(platforms))
}

func (r record) networkFacts(f *facts) {
	n := r.run.Contract.Execution.Network
	f.add(NetworkPolicy, "network default", string(n.Initial))
	f.add(NetworkPolicy, "allowed hosts", set(rules(n.Allow)))
	f.add(NetworkPolicy, "denied hosts", set(rules(n.Deny)))
	f.add(NetworkPolicy, "credentials", set(r.run.Grants))
	var granted []string
	for _, e := range r.log {
		granted = append(granted, e.Position.Granted...)
	}
	if open := r.run.Open; open != nil {
		var narrowings []string
		for _, change := range open.Network {
			if granted = append(granted, change.Widen...); change.Narrow != nil {
				narrowings = append(narrowings, cmp.Or(set(rules(change.Narrow.Allow)), string(contract.DenyAll)))
			}
		}
		f.add(NetworkPolicy, "narrowed to", strings.Join(narrowings, "; then "))
	}
	if len(r.log) == 0 && slices.Contains(r.run.Contract.Control.PauseBefore, contract.ScopeExpansion) {
		f.unknown(NetworkPolicy, "granted by a reviewer", notRecorded)
		return
	}
	f.add(NetworkPolicy, "granted by a reviewer", set(granted))
}

func (r record) planFacts(f *facts) {
	network := r.run.Contract.Execution.Network
	online := network.Initial == contract.AllowAll || len(network.Allow) > 0
	if r.plan == nil {
		if online {
			f.unknown(NetworkPolicy, "each step's own", notRecorded)
		}
		f.unknown(Timeout, "job timeout", notRecorded)
		f.unknown(Other, "commands", notRecorded)
		return
	}
	sandbox := r.plan.Sandbox
	f.addTimeout("job timeout", r.plan.Timeout)
	f.addTimeout("idle timeout", sandbox.IdleTimeout)
	f.addTimeout("longest life", sandbox.MaxLifetime)
	for _, list := range []struct {
		stage events.Stage
		steps []contract.Step
	}{
		{events.StageSetup, slices.Concat(sandbox.OnCreate.Steps(), r.plan.Setup)},
		{events.StageStep, slices.Concat(sandbox.OnResume.Steps(), r.plan.Steps)},
		{events.StageCheck, r.plan.Checks},
	} {
		for _, step := range list.steps {
			name := fmt.Sprintf("%s %s", list.stage, step.Name)
			f.addTimeout(name+", timeout", step.Timeout)
			// Only what departs from the default is a fact, so that one more check is no other policy.
			if own := step.Network; online && own != nil && (len(own.Allow) > 0 || list.stage != events.StageCheck) {
				f.add(NetworkPolicy, name+", network", cmp.Or(set(rules(own.Allow)), string(contract.DenyAll)))
			}
			f.addEach(Inputs, name+", variable", step.Env)
			f.add(Other, name, typed(step.Run.Argv()))
		}
	}
}

func (r record) otherFacts(f *facts) {
	identifiers := maps.Clone(r.run.Identifiers)
	delete(identifiers, "model")
	f.addEach(Other, "identifier", identifiers)
	f.add(Other, "contract", r.run.ContractName)
	var drivers, regions, limits []string
	for _, a := range r.run.Attempts {
		drivers, regions, limits = append(drivers, a.Driver), append(regions, a.Region), append(limits, resources(a.Resources))
	}
	f.add(Other, "driver", set(drivers))
	f.add(Other, "region", set(regions))
	f.add(Other, "resources", set(limits))
	var scope prose
	r.scope(&scope)
	f.add(Other, "scope", strings.Join(scope, " "))
}
