package compose

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A guest is under the container's filter as well as its own. This needs no Docker, so `make test` has it.
func TestTheExecutorsSeccompProfileAllowsWhatAGuestMayCall(t *testing.T) {
	sources, err := filepath.Glob("../../services/executor/local/seccomp/*.go")
	require.NoError(t, err)
	calls := map[string]bool{}
	for _, source := range sources {
		text, err := os.ReadFile(source)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`unix\.SYS_(\w+)`).FindAllStringSubmatch(string(text), -1) {
			if !strings.HasSuffix(source, "_test.go") {
				calls[strings.ToLower(match[1])] = true
			}
		}
	}

	text, err := os.ReadFile("../../deploy/compose/executor-seccomp.json")
	require.NoError(t, err)
	var profile struct{ Syscalls []struct{ Names []string } }
	require.NoError(t, json.Unmarshal(text, &profile))
	require.Len(t, profile.Syscalls, 2)
	delete(calls, "syslog") // gVisor's kernel answers it, and the container's never sees it.
	forExecutor, forGuest := profile.Syscalls[0].Names, profile.Syscalls[1].Names
	for _, name := range forExecutor {
		delete(calls, name)
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(calls)), forGuest)
}
