package executor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestEachScopeBindsBothNamesOfARename(t *testing.T) {
	scopes := []contract.Scope{{Paths: []string{"src"}, MaxLines: 3}, {Exclude: []string{"src/keys/**"}, MaxFiles: 2}}
	changes := []events.Change{{Path: "src/a"}, {Path: "src/b", From: "docs/b"}, {Path: "src/keys/c"}}
	require.Equal(t, []string{
		"4 lines changed, and max_lines is 3", "3 files changed, and max_files is 2", `"docs/b" may not change`, `"src/keys/c" may not change`,
	}, outOfScope(scopes, changes, events.DiffStat{Files: 3, Added: 2, Removed: 2}))
	require.Empty(t, outOfScope(scopes, changes[:1], events.DiffStat{Files: 2, Added: 3}))
}
