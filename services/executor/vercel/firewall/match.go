package firewall

import (
	"regexp"
	"strings"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
)

func regex(pattern string) vercelapi.Text { return vercelapi.Text{Regex: pattern} }

func header(name string, value vercelapi.Text) vercelapi.Match {
	return vercelapi.Match{Headers: []vercelapi.Pair{{Key: vercelapi.Text{Exact: strings.ToLower(name)}, Value: value}}}
}

var (
	anything = regex(".*")
	// disguised asks a server to take it for another method or path.
	disguised = vercelapi.Match{Headers: []vercelapi.Pair{{
		Key: regex(`(?i)^x[-_](http[-_]method([-_]override)?|method[-_]override|(original|rewrite)[-_]url)$`), Value: anything,
	}}}
	// pushService also takes in any escaped letter or hyphen, which serves only to hide a word.
	pushService = regex(`(?i)git-receive-pack|%(25)*(2d|[46][1-9a-f]|[57][0-9a])`)
	pushes      = []vercelapi.Match{
		{Path: pushService},
		{Query: []vercelapi.Pair{{Key: regex(`(?i)service|%`), Value: pushService}}},
		header("Content-Type", pushService),
	}
)

// What a star stands for. Whether Vercel decodes or cleans a path before it matches is not documented, so a star
// takes nothing that a server could read as a way out of a folder: no segment of dots, and only harmless escapes.
const (
	character = `(?:[\w.~@$+:=,!'()-]|%(?:20|2[BbCc]|3[Aa]|40))`
	segment   = `\.?(?:[\w~@$+:=,-]|%40)` + character + `*`
	// Under ** an escaped slash is harmless whichever way it is read, and npm needs it.
	segments = `(?:/` + segment + `(?:%2[Ff]` + segment + `)*)*`
)

// matchOf takes a rule whose paths placement does not call intricate.
func matchOf(r contract.NetworkRule) vercelapi.Match {
	m := vercelapi.Match{Method: r.Methods}
	if len(r.Paths) == 1 && !strings.Contains(r.Paths[0], "*") {
		m.Path.Exact = r.Paths[0]
	} else if len(r.Paths) > 0 {
		var patterns []string
		for _, glob := range r.Paths {
			patterns = append(patterns, patternOf(glob))
		}
		m.Path = regex("^(?:" + strings.Join(patterns, "|") + ")$")
	}
	return m
}

func patternOf(glob string) string {
	var pattern strings.Builder
	for _, part := range strings.Split(glob, "/")[1:] {
		switch {
		case part == "**":
			pattern.WriteString(segments)
		case part != "" && strings.Trim(part, "*") == "":
			pattern.WriteString("/" + segment)
		default:
			pattern.WriteString("/" + strings.ReplaceAll(regexp.QuoteMeta(part), `\*`, character+"*"))
		}
	}
	if strings.HasSuffix(glob, "/**") {
		pattern.WriteString("/?")
	}
	return pattern.String()
}
