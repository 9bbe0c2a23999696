//go:build linux && (amd64 || arm64)

package local

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSweepKillsOnlyTheProcessThatWasRecorded(t *testing.T) {
	j, err := openJournal(t.TempDir())
	require.NoError(t, err)
	for name, c := range map[string]struct {
		alter func(*process)
		ends  string
	}{
		"the-same":     {func(*process) {}, "signal: killed"},
		"a-reused-id":  {func(p *process) { p.Started = "1" }, "exit status 0"},
		"another-boot": {func(p *process) { p.Boot = "other" }, "exit status 0"},
	} {
		cmd := exec.Command("cat")
		input, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		agent, err := identify(cmd.Process.Pid)
		require.NoError(t, err)
		c.alter(&agent)
		require.NoError(t, j.record(name, entry{Agent: &agent}))

		require.NoError(t, j.sweep(t.Context(), name))
		input.Close()
		_ = cmd.Wait()
		assert.Equal(t, c.ends, cmd.ProcessState.String(), name)
		assert.NoFileExists(t, j.file(name))
	}
}

func TestSweepForgetsATornRecord(t *testing.T) {
	j, err := openJournal(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(j.file("torn"), []byte(`{"cgroups":["/sys`), 0o600))
	require.NoError(t, j.sweep(t.Context(), "torn"))
	assert.NoFileExists(t, j.file("torn"))
}
