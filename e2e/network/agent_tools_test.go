//go:build tools && linux

package network

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// The agent is the real one from npm. The model is a script, so this says nothing of a model's skill.
func TestToolTheAgentExampleFixesATestWithAScriptedModel(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Patience = 5 * time.Minute
	model := &upstream.Model{Key: secret, Answer: "Half a cent now rounds up.", Commands: []string{
		"./test.sh",
		`sed -i 's|(\$1 \* (100 - \$2) / 100)|(($1 * (100 - $2) + 50) / 100)|' price.sh`,
		"./test.sh",
	}}
	agent := s.servers.Agent(model)
	examples := filepath.Join(harness.Project(t), "examples")
	s.Sh(".", "cp -R "+examples+"/fix-test .")
	s.Write("agent/job.yaml", agent.Localise(s.Read(examples+"/agent/job.yaml")))
	s.configure(upstream.HostImage(t, "node") + agent.Localise(s.Read(examples+"/agent/triplane.yaml")))
	s.Setenv("MODEL_KEY", secret)

	s.Run("run", "agent/job.yaml").OK()
	o := s.onlyJob()
	assert.Contains(t, o.File(receipt.PatchFile), "+echo $((($1 * (100 - $2) + 50) / 100))")
	assert.Len(t, o.Run.Diff.Changes, 1)
	assert.Contains(t, o.File("logs/agent.stdout"), model.Answer)
	require.Len(t, model.Outputs(), 3)
	assert.Contains(t, model.Outputs()[0], "FAIL")
	assert.NotContains(t, model.Outputs()[2], "FAIL")

	reached := map[string]string{}
	for _, d := range o.decisions() {
		if assert.Equal(t, events.Allow, d.Verdict, "%+v", d) {
			reached[d.Step+" "+d.Host] = d.Credential
		}
	}
	assert.Equal(t, map[string]string{"install registry.test": "", "agent api.model.test": "model-key"}, reached)
	lacks(t, "the evidence", o.text("."), secret)
}
