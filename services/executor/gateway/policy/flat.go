package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Anywhere is the Host of the rule that stands for allow_all in a flat list. It has every port.
const Anywhere = "*"

// Flat works the policy out into one list that allows and one that denies, for a firewall that takes no more
// than that. The lists never allow what Judge does not, but for what depends on a name's addresses.
func (p Policy) Flat() (allow, deny []contract.NetworkRule, err error) {
	allow = p.allow.plain()
	if p.allowAll {
		allow = append(allow, contract.NetworkRule{Host: Anywhere})
	}
	most := slices.Concat(allow, p.granted.plain())
	if p.step != nil {
		if allow, err = Both(allow, p.step.plain()); err != nil {
			return nil, nil, err
		}
	}
	allow = append(allow, p.granted.plain()...)
	for _, c := range p.changes {
		from, kept := allow, []contract.NetworkRule(nil)
		if c.widens {
			from, kept = most, allow
		}
		if allow, err = Both(from, c.plain()); err != nil {
			return nil, nil, err
		}
		allow = append(allow, kept...)
	}
	return allow, p.deny.plain(), nil
}

// Closed reports whether the policy allows nothing, whatever it denies.
func (p Policy) Closed() bool {
	allow, _, err := p.Flat()
	return err == nil && len(allow) == 0
}

func (list rules) plain() (plain []contract.NetworkRule) {
	for _, r := range list {
		plain = append(plain, r.NetworkRule)
	}
	return plain
}

// Both returns rules for what two allow lists have in common. Only the first can leave TLS unopened. It fails
// where that cannot be written as rules.
func Both(first, second []contract.NetworkRule) (both []contract.NetworkRule, err error) {
	const most = 2048
	seen := map[string]bool{}
	for _, a := range first {
		for _, b := range second {
			r, meet, err := common(a, b)
			switch {
			case err != nil:
				return nil, err
			case !meet || seen[r.String()]:
			case len(both) == most:
				return nil, fmt.Errorf("the network comes to more than %d rules", most)
			default:
				both, seen[r.String()] = append(both, r), true
			}
		}
	}
	return both, nil
}

func common(a, b contract.NetworkRule) (r contract.NetworkRule, meet bool, err error) {
	switch {
	case a.CoversHost(b):
		r.Host = b.Host
	case b.CoversHost(a):
		r.Host = a.Host
	default:
		return r, false, nil
	}
	if r.Ports = b.Ports; a.Host != Anywhere && len(a.Ports)+len(b.Ports) > 0 {
		if r.Ports, meet = shared(a.AllowedPorts(), b.AllowedPorts()); !meet {
			return r, false, nil
		}
	}
	if r.Methods, meet = shared(a.Methods, b.Methods); !meet {
		return r, false, nil
	}
	if r.Paths, meet, err = sharedPaths(a.Paths, b.Paths); len(r.Methods)+len(r.Paths) == 0 {
		r.TLS = a.TLS
	}
	return r, meet, err
}

// shared takes an empty list for one that has everything.
func shared[T comparable](a, b []T) (both []T, meet bool) {
	if len(a) == 0 || len(b) == 0 {
		return slices.Concat(a, b), true
	}
	both = slices.DeleteFunc(slices.Clone(a), func(v T) bool { return !slices.Contains(b, v) })
	return both, len(both) > 0
}

func sharedPaths(first, second []string) (both []string, meet bool, err error) {
	if len(first) == 0 || len(second) == 0 {
		return slices.Concat(first, second), true, nil
	}
	for _, a := range first {
		for _, b := range second {
			glob, known := sharedGlob(a, b)
			if !known {
				glob, known = sharedGlob(b, a)
			}
			if !known {
				return nil, false, fmt.Errorf("no one pattern says what the paths %s and %s have in common", a, b)
			}
			if glob != "" && !slices.Contains(both, glob) {
				both = append(both, glob)
			}
		}
	}
	return both, len(both) > 0, nil
}

// sharedGlob knows the usual ways in which one glob narrows another. It returns nothing for two that share no path.
func sharedGlob(outer, inner string) (glob string, known bool) {
	stem := func(glob string) string { return glob[:strings.IndexAny(glob+"*", `*?[{\`)] }
	folder, isTree := strings.CutSuffix(outer, "/**")
	switch {
	case outer == inner, isTree && strings.HasPrefix(inner, folder+"/"):
		return inner, true
	case stem(inner) == inner && doublestar.MatchUnvalidated(outer, inner):
		return inner, true
	case stem(inner) == inner, !strings.HasPrefix(stem(outer), stem(inner)) && !strings.HasPrefix(stem(inner), stem(outer)):
		return "", true
	case isTree && strings.HasPrefix(inner, "/**/"):
		return folder + inner, true
	}
	return "", false
}
