//go:build tools && linux

package review

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
)

// The agent is the real one from npm. The model is a script, so this says nothing of a model's skill.
func TestToolTheReviewedFixExample(t *testing.T) {
	t.Parallel()
	w, servers := harness.New(t), upstream.New(t)
	w.Patience = 5 * time.Minute
	model := &upstream.Model{Key: "the-model-s-own-key", Answer: "Half a cent now rounds up.", Commands: []string{
		`sed -i 's|(\$1 \* (100 - \$2) / 100)|(($1 * (100 - $2) + 50) / 100)|' price.sh`,
		"./test.sh",
	}}
	agent := servers.Agent(model)
	copyExample(t, w, "reviewed-fix", ".")
	copyExample(t, w, "fix-test", "../fix-test")
	w.Write("contracts/repository_fix.yaml", agent.Localise(w.Read("contracts/repository_fix.yaml")))
	servers.Configure(w, upstream.HostImage(t, "node")+agent.Localise(w.Read("triplane.yaml")))
	w.Setenv("MODEL_KEY", model.Key)
	base := w.Sh(".", "./make-shop.sh")
	run := []string{"run", "job.yaml", "--json", "--input", "base_commit=" + base}

	status := statusOf(w.Run(run...).Exits(3))
	patch := w.Run("diff", status.ID).OK()
	assert.Contains(t, patch, "+ 50")
	assert.Equal(t, "main", w.Sh("shop.git", "git branch --format='%(refname:short)'"))
	assert.Empty(t, held(w))
	w.Run("approve", status.ID).OK()
	w.Run("wait", status.ID).OK()

	w.Sh(".", "git clone -q --branch triplane/issue-4312 shop.git clone; cd clone; ./test.sh")
	assert.Equal(t, base, w.Sh("clone", "git rev-parse HEAD^"))
	assert.Contains(t, w.Sh("clone", "git log -1 --format=%B"), "\nTriplane-Evidence: "+status.EvidenceDigest)
	assert.Contains(t, w.Evidence(status.ID).File("logs/agent.stdout"), model.Answer)
	assert.Equal(t, status.ID, statusOf(w.Run(run...).Exits(0)).ID)
}
