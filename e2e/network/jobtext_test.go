package network

import (
	"encoding/json"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// The caller's shell expands $KEY where they meant the guest's to.
func TestASecretInTheJobsOwnTextStaysOutOfTheEvidence(t *testing.T) {
	t.Parallel()
	const secret = "tangerine-40417-velvet"
	w := harness.New(t)
	w.Setenv("KEY", secret)
	status := harness.JSON[events.Status](w.Run("run", "--json", "--secret", "KEY@api.test", "--env", "COPY="+secret, "--", "echo", secret))

	evidence := w.Evidence(status.ID)
	assert.Equal(t, []string{"echo", "[redacted:KEY]"}, evidence.Run.Commands[0].Argv)
	statements, err := json.Marshal(evidence.Bundle)
	require.NoError(t, err)
	assert.NotContains(t, string(statements), secret)
	require.NoError(t, fs.WalkDir(os.DirFS(evidence.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			assert.NotContains(t, evidence.File(name), secret, name)
		}
		return err
	}))
}

func TestASealBeforeAnyExecutorHoldsNoSecretOfALaterCommand(t *testing.T) {
	t.Parallel()
	const secret = "tangerine-40417-velvet"
	w := harness.New(t)
	w.Setenv("KEY", secret)
	w.Configure(`credentials: {key: {from_env: KEY, authority: {model: write}, host: api.test}}`)
	status := w.RunJob(`
agent_compute_contract:
  execution_plane: {network: {allow: [api.test], credential_mode: host_brokered}, authority: {model: write}}
steps: [{approval: go}, {run: mkdir ` + secret + `}, {run: "true", cwd: ` + secret + `}]
`)
	require.Equal(t, events.ForApproval, status.WaitingFor, status.Message)
	first, err := json.Marshal(w.UnfinishedEvidence(status.ID).Run)
	require.NoError(t, err)
	assert.NotContains(t, string(first), secret)

	w.Run("approve", status.ID).Exits(0)
	w.Run("wait", status.ID).OK()
	last, err := json.Marshal(w.Evidence(status.ID).Run)
	require.NoError(t, err)
	assert.Contains(t, string(last), `"run":"mkdir [redacted:key]"`)
	assert.NotContains(t, string(last), secret)
}

func TestATokenInABinaryFileOfThePatchIsARisk(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	status := w.RunJob(`steps: [{run: 'printf "\0 ghp_%036d \0" 7 > image.bin'}]`)
	assert.Equal(t, events.Succeeded, status.State)
	assert.Contains(t, w.Evidence(status.ID).Risks(), "possible_secret")
}
