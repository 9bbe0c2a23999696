package contract

// A host set stays one entry, as it was written, until a server accepts the job. So a problem names the entry's
// line, the server's idea of the set is the one that counts, and a job is still the same job to a later release.

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// SetPrefix begins a network entry that names one of the HostSets, as in set:npm.
const SetPrefix = "set:"

// setName returns the name that follows SetPrefix. Digits there are the port of a host that is called set.
func setName(entry string) (string, bool) {
	name, found := strings.CutPrefix(entry, SetPrefix)
	return name, found && !isDigits(name)
}

func findSet(name string) (HostSet, error) {
	var names []string
	for _, set := range HostSets() {
		if set.Name == name {
			return set, nil
		}
		names = append(names, set.Name)
	}
	fix := strictyaml.Suggest(name, names)
	if usual, ok := setOfTool(name); ok {
		fix = "did you mean " + quote(usual) + "?"
	}
	return HostSet{}, Problem{Message: "there is no host set named " + quote(name), Fix: fix}
}

// setOfTool knows the names that people give an ecosystem, where spelling would point to another set or to none.
func setOfTool(name string) (set string, ok bool) {
	set, ok = map[string]string{
		"pip": "pypi", "python": "pypi", "uv": "pypi", "poetry": "pypi", "node": "npm", "yarn": "npm", "bun": "npm",
		"cargo": "crates", "rust": "crates", "golang": "go", "java": "maven", "gem": "rubygems", "bundler": "rubygems",
		"dotnet": "nuget", "php": "composer", "packagist": "composer", "apk": "alpine", "apt": "debian",
	}[strings.ToLower(name)]
	return set, ok
}

// ExpandAllow returns an allow list with each host set replaced by its rules.
func ExpandAllow(entries ...NetworkRule) []NetworkRule {
	return expand(entries, func(set HostSet) []NetworkRule { return set.Allow })
}

// ExpandDeny returns a deny list with each host set replaced by its hosts, whatever the port or the method.
func ExpandDeny(entries ...NetworkRule) []NetworkRule {
	return expand(entries, func(set HostSet) (deny []NetworkRule) {
		for _, r := range set.Allow {
			whole := NetworkRule{Host: r.Host}
			if r.Host == sharedStorage {
				whole.Paths = r.Paths
			}
			if !slices.ContainsFunc(deny, whole.CoversHost) {
				deny = append(deny, whole)
			}
		}
		return deny
	})
}

// expand leaves an unknown set in place, for the checker to refuse.
func expand(entries []NetworkRule, rulesOf func(HostSet) []NetworkRule) []NetworkRule {
	if !slices.ContainsFunc(entries, NetworkRule.namesSet) {
		return entries
	}
	var rules []NetworkRule
	done := map[string]bool{}
	for _, entry := range entries {
		name, named := setName(entry.Host)
		if !named {
			rules = append(rules, entry)
		} else if !done[name] {
			done[name] = true
			if set, err := findSet(name); err == nil {
				rules = append(rules, rulesOf(set)...)
			} else {
				rules = append(rules, entry)
			}
		}
	}
	return rules
}

func (r NetworkRule) namesSet() bool {
	_, named := setName(r.Host)
	return named
}

// ExpandSets returns the job as a server stores it, with rules in place of each host set. The job is not changed.
func (j Job) ExpandSets() Job {
	if !j.namesSets() {
		return j
	}
	j = clone(j)
	for step := range allSteps(j) {
		if step.Network != nil {
			step.Network.Allow = ExpandAllow(step.Network.Allow...)
		}
	}
	if j.Contract != nil {
		n := &j.Contract.Execution.Network
		n.Allow, n.Deny = ExpandAllow(n.Allow...), ExpandDeny(n.Deny...)
	}
	return j
}

func (j Job) namesSets() bool {
	among := func(entries []NetworkRule) bool { return slices.ContainsFunc(entries, NetworkRule.namesSet) }
	for step := range allSteps(j) {
		if step.Network != nil && among(step.Network.Allow) {
			return true
		}
	}
	return j.Contract != nil && (among(j.Contract.Execution.Network.Allow) || among(j.Contract.Execution.Network.Deny))
}
