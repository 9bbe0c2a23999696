//go:build tools

package dashboard

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	said, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", said)
}

func TestToolTheScriptsAgreeWithTheirTypes(t *testing.T) { run(t, "tsc", "--project", "jsconfig.json") }

func TestToolTheParsersHoldOnMadeUpInput(t *testing.T) { run(t, "node", "testdata/parsers.js") }
