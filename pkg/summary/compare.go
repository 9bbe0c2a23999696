package summary

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// MaxRuns is how many can be compared at once.
const MaxRuns = 16

// Comparison sets runs side by side. Each list of values has one for each run, in the order of Runs.
type Comparison struct {
	// Comparable is set if every aspect is known to be the same, and no run's evidence is Broken.
	Comparable bool `json:"comparable"`
	// Verdict says that in a sentence.
	Verdict string          `json:"verdict"`
	Aspects []AspectVerdict `json:"aspects"`
	// Differences is in the order of Aspects. Those of the aspect Other come last, and do not count.
	Differences []Difference `json:"differences"`
	// Caveats are reasons for doubt that no difference shows.
	Caveats []string      `json:"caveats"`
	Runs    []ComparedRun `json:"runs"`
	Checks  []CheckRow    `json:"checks"`
	Denials []DenialRow   `json:"denials"`
}

// AspectVerdict says whether runs are alike in one aspect.
type AspectVerdict struct {
	Aspect   Aspect   `json:"aspect"`
	Likeness Likeness `json:"likeness"`
}

// Likeness is whether runs were given the same.
type Likeness string

// It is Unknown if the evidence of some run does not say, and the others agree.
const (
	Same    Likeness = "same"
	Differs Likeness = "differs"
	Unknown Likeness = "unknown"
)

// Difference is a fact that is not known to be the same in all runs.
type Difference struct {
	Aspect   Aspect   `json:"aspect"`
	Name     string   `json:"name"`
	Likeness Likeness `json:"likeness"`
	Values   []Given  `json:"values"`
}

// Given is one run's side of a difference.
type Given struct {
	Value string `json:"value"`
	// Unset means that the run was not given it. Unknown means that its evidence does not say, and Value is then why.
	Unset   bool `json:"unset,omitempty"`
	Unknown bool `json:"unknown,omitempty"`
}

// ComparedRun is what came of one run.
type ComparedRun struct {
	// Label is A, B and so on, by which sentences name it.
	Label string `json:"label"`
	ID    string `json:"id"`
	Name  string `json:"name,omitempty"`
	Model string `json:"model,omitempty"`
	// Outcome is absent if it has not ended.
	Outcome        *events.Outcome  `json:"outcome,omitempty"`
	WaitingFor     events.WaitKind  `json:"waiting_for,omitempty"`
	EvidenceDigest string           `json:"evidence_digest"`
	Signature      Signature        `json:"signature"`
	Diff           *events.DiffStat `json:"diff,omitempty"`
	OutOfScope     bool             `json:"out_of_scope,omitempty"`
	Time           Timing           `json:"time"`
	Usage          events.Usage     `json:"usage"`
	Cost           *events.Cost     `json:"cost,omitempty"`
	Allowed        int              `json:"allowed"`
	Denied         int              `json:"denied"`
	Risks          int              `json:"risks"`
	// Unobserved is set if its driver saw none of its traffic, so that Allowed and Denied are not known.
	Unobserved bool `json:"unobserved,omitempty"`
}

// CheckRow is one check in each run.
type CheckRow struct {
	Name    string      `json:"name"`
	Results []CheckCell `json:"results"`
}

// CheckCell is one check in one run.
type CheckCell struct {
	// Result is absent if the run has no such check.
	Result *Result `json:"result,omitempty"`
}

// DenialRow counts each run's denials of one destination for one reason. The Host "*" stands for more than can be listed.
type DenialRow struct {
	Host   string               `json:"host"`
	Port   uint16               `json:"port"`
	Reason events.NetworkReason `json:"reason"`
	Why    string               `json:"why"`
	Counts []int                `json:"counts"`
}

// CheckRunCount refuses too few runs, or too many.
func CheckRunCount(n int) error {
	if n < 2 || n > MaxRuns {
		return events.Refuse(events.Invalid, "a comparison takes from 2 to %d runs, not %d", MaxRuns, n)
	}
	return nil
}

// Compare refuses a job that has no sealed evidence.
func Compare(runs ...*Summary) (*Comparison, error) {
	if err := CheckRunCount(len(runs)); err != nil {
		return nil, err
	}
	c := &Comparison{}
	for i, s := range runs {
		if s.Lost != nil {
			return nil, events.Refuse(s.Lost.Code, "the job %s cannot be compared: %s", s.ID, s.Lost.Message)
		}
		if s.Evidence == nil {
			return nil, events.Refuse(events.Conflict, "the job %s has no sealed evidence yet, so it cannot be compared", s.ID)
		}
		c.Runs = append(c.Runs, compared(label(i), s))
	}
	c.Differences, c.Caveats, c.Checks, c.Denials = differences(runs), caveats(runs), checkRows(runs), denialRows(runs)
	c.judge(labelsOf(runs, func(s *Summary) bool { return s.Evidence.Signature.State == Broken }))
	return c, nil
}

func label(i int) string { return string(rune('A' + i)) }

func labelsOf(runs []*Summary, match func(*Summary) bool) (labels []string) {
	for i, s := range runs {
		if match(s) {
			labels = append(labels, label(i))
		}
	}
	return labels
}

func compared(label string, s *Summary) ComparedRun {
	run := ComparedRun{
		Label: label, ID: s.ID, Name: s.Name, Model: s.Fact(Model, "model"), Outcome: s.Outcome, EvidenceDigest: s.Evidence.Digest, Signature: s.Evidence.Signature,
		Time: s.Time, Usage: s.Usage, Cost: s.Cost, Allowed: s.Network.Allowed, Denied: s.Network.Denied, Risks: len(s.Risks),
		WaitingFor: s.WaitingFor, Unobserved: s.Network.Unobserved,
	}
	if s.Diff != nil {
		run.Diff, run.OutOfScope = &s.Diff.DiffStat, len(s.Diff.Breaches) > 0
	}
	return run
}

func (c *Comparison) judge(broken []string) {
	named := map[Likeness][]string{}
	for _, aspect := range aspects[:len(aspects)-1] {
		likeness := Same
		for _, d := range c.Differences {
			if d.Aspect == aspect && likeness != Differs {
				likeness = d.Likeness
			}
		}
		c.Aspects = append(c.Aspects, AspectVerdict{Aspect: aspect, Likeness: likeness})
		named[likeness] = append(named[likeness], aspect.Words())
	}
	var against prose
	against.say(len(broken) > 0, "the evidence of %s does not hold", and(broken))
	against.say(len(named[Differs]) > 0, "they differ in %s", and(named[Differs]))
	against.say(len(named[Unknown]) > 0, "the evidence does not say whether they have the same %s", and(named[Unknown]))
	c.Comparable, c.Verdict = len(against) == 0, "These runs are not comparable: "+strings.Join(against, "; ")+"."
	if c.Comparable {
		c.Verdict = "These runs are comparable: they have the same " + and(named[Same]) + "."
	}
}

func differences(runs []*Summary) []Difference {
	all, places := []Difference{}, map[Fact]int{}
	for i, s := range runs {
		for _, f := range s.Basis {
			key := Fact{Aspect: f.Aspect, Name: f.Name}
			if _, seen := places[key]; !seen {
				places[key] = len(all)
				all = append(all, Difference{Aspect: f.Aspect, Name: f.Name, Values: slices.Repeat([]Given{{Unset: true}}, len(runs))})
			}
			all[places[key]].Values[i] = Given{Value: f.Value, Unknown: f.Unknown}
		}
	}
	for i, s := range runs {
		for _, gap := range s.Basis {
			if gap.Unknown {
				spread(all, i, gap)
			}
		}
	}
	for i := range all {
		all[i].Likeness = likeness(all[i].Values)
	}
	all = slices.DeleteFunc(all, func(d Difference) bool { return d.Likeness == Same })
	slices.SortStableFunc(all, func(a, b Difference) int { return a.Aspect.rank() - b.Aspect.rank() })
	return all
}

// spread keeps a run whose record of an aspect has a gap from being said to lack what may lie in that gap.
func spread(all []Difference, run int, gap Fact) {
	for _, d := range all {
		if d.Aspect == gap.Aspect && d.Values[run].Unset {
			d.Values[run] = Given{Value: gap.Value, Unknown: true}
		}
	}
}

func likeness(values []Given) Likeness {
	known := slices.DeleteFunc(slices.Clone(values), func(g Given) bool { return g.Unknown })
	switch {
	case slices.ContainsFunc(known, func(g Given) bool { return g != known[0] }):
		return Differs
	case len(known) < len(values):
		return Unknown
	default:
		return Same
	}
}

func caveats(runs []*Summary) []string {
	p := prose{}
	note := func(format string, match func(*Summary) bool) {
		labels := labelsOf(runs, match)
		p.say(len(labels) > 0, format, and(labels))
	}
	note("There is no receipt for %s yet, so the figures are those so far.", func(s *Summary) bool { return s.Outcome == nil })
	note("The bundle of %s has no log, so its cost is not known, nor any time but that of its commands.", func(s *Summary) bool { return s.Time.CommandsOnly })
	note("No key was given, so the signatures of %s were not checked.", func(s *Summary) bool { return s.Evidence.Signature.State == Unchecked })
	note("The traffic of %s was not observed, so there may have been any number of denials.", func(s *Summary) bool { return s.Network.Unobserved })
	note("Something is missing from the evidence of %s.", func(s *Summary) bool { return len(s.Evidence.Missing) > 0 })
	note("No digest pins the "+contract.HostImage+" image of %s, so the tools may have changed between runs.", hasRisk("unpinned_image"))
	note("The setup of %s came from the cache, and took less time for that.", hasRisk("setup_cached"))
	note("Part of what %s had as inputs is redacted, and could differ unseen.", func(s *Summary) bool {
		return slices.ContainsFunc(s.Basis, func(f Fact) bool { return f.Aspect == Inputs && strings.Contains(f.Value, "[redacted") })
	})
	return p
}

func hasRisk(code string) func(*Summary) bool {
	return func(s *Summary) bool {
		return slices.ContainsFunc(s.Risks, func(r events.Risk) bool { return r.Code == code && !r.SelfReported })
	}
}

func checkRows(runs []*Summary) []CheckRow {
	rows := []CheckRow{}
	for i, s := range runs {
		for _, check := range s.Checks {
			at := slices.IndexFunc(rows, func(row CheckRow) bool { return row.Name == check.Name })
			if at < 0 {
				at, rows = len(rows), append(rows, CheckRow{Name: check.Name, Results: make([]CheckCell, len(runs))})
			}
			rows[at].Results[i].Result = &check
		}
	}
	return rows
}

func denialRows(runs []*Summary) []DenialRow {
	rows := []DenialRow{}
	count := func(run int, r Requests) {
		at := slices.IndexFunc(rows, func(row DenialRow) bool { return row.Host == r.Host && row.Port == r.Port && row.Reason == r.Reason })
		if at < 0 {
			at, rows = len(rows), append(rows, DenialRow{Host: r.Host, Port: r.Port, Reason: r.Reason, Why: r.Why, Counts: make([]int, len(runs))})
		}
		rows[at].Counts[run] += r.Count
	}
	for i, s := range runs {
		unlisted := s.Network.Denied
		for _, r := range s.Network.Denials() {
			count(i, r)
			unlisted -= r.Count
		}
		if unlisted > 0 {
			count(i, Requests{Host: "*", Why: "there were more than can be listed", Count: unlisted})
		}
	}
	return rows
}
