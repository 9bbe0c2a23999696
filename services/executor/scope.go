package executor

import (
	"fmt"
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// outOfScope judges both names of a renamed file, since a rename also takes one away.
func outOfScope(scopes []contract.Scope, changes []events.Change, size events.DiffStat) []string {
	const shown = 20
	var breaches []string
	for _, scope := range scopes {
		if scope.MaxFiles > 0 && size.Files > scope.MaxFiles {
			breaches = append(breaches, fmt.Sprintf("%d files changed, and max_files is %d", size.Files, scope.MaxFiles))
		}
		if lines := size.Added + size.Removed; scope.MaxLines > 0 && lines > scope.MaxLines {
			breaches = append(breaches, fmt.Sprintf("%d lines changed, and max_lines is %d", lines, scope.MaxLines))
		}
	}
	for _, change := range changes {
		for _, path := range []string{change.From, change.Path} {
			if path != "" && slices.ContainsFunc(scopes, func(s contract.Scope) bool { return !s.Allows(path) }) {
				breaches = append(breaches, fmt.Sprintf("%q may not change", path))
			}
		}
	}
	if more := len(breaches) - shown; more > 0 {
		breaches = append(breaches[:shown], fmt.Sprintf("and %d more", more))
	}
	return breaches
}
