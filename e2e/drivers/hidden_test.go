package drivers

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestTheHostImageDoesNotShowDockersCredentials(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("tools/docker/config.json", `{"auths": {"registry.test": {"auth": "cGFzc3dvcmQ="}}}`)
	w.Write("tools/docker/other", "shown\n")
	w.Setenv("DOCKER_CONFIG", w.Path("tools/docker"))
	w.Configure("host_image: {folders: [./tools]}")
	assert.Equal(t, "shown\n", w.Run("run", "--", "sh", "-c", "cat "+w.Path("tools/docker")+"/*; true").OK())
}
