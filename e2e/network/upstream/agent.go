package upstream

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

// The hosts that the examples name.
const (
	exampleModel    = "api.openai.com"
	exampleRegistry = "registry.npmjs.org"
)

// Agent stands in for the two hosts that a coding agent's job needs.
type Agent struct {
	Model, Registry *Server
}

// Agent starts the scripted model, and a registry with the release of the agent that examples/agent pins.
func (n *Network) Agent(model *Model) Agent {
	n.t.Helper()
	return Agent{Model: n.HTTPS("api.model.test", model), Registry: n.HTTPS("registry.test", NPM(n.t, agentTarballs(n.t)...))}
}

// Localise points an example's job file or config at the stand-ins.
func (a Agent) Localise(text string) string {
	return strings.NewReplacer(exampleModel, a.Model.Host, exampleRegistry, a.Registry.Host).Replace(text)
}

// agentTarballs finds what fetch-agent.sh left.
func agentTarballs(t testing.TB) []string {
	t.Helper()
	job, err := os.ReadFile(filepath.Join(harness.Project(t), "examples/agent/job.yaml"))
	require.NoError(t, err)
	pin := regexp.MustCompile(`@openai/codex@([0-9.]+)`).FindSubmatch(job)
	require.NotNil(t, pin, "the example pins no release")
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	base := filepath.Join(cache, "triplane-test", "npm", "openai-codex-"+string(pin[1]))
	tarballs := []string{base + ".tgz", base + "-linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1) + ".tgz"}
	for _, tarball := range tarballs {
		require.FileExists(t, tarball, "run e2e/network/fetch-agent.sh first")
	}
	return tarballs
}

// HostImage returns the config's section that shows a guest the programs, wherever they are installed.
func HostImage(t testing.TB, programs ...string) string {
	t.Helper()
	var folders []string
	for _, name := range programs {
		program, err := exec.LookPath(name)
		require.NoError(t, err)
		program, err = filepath.EvalSymlinks(program)
		require.NoError(t, err)
		folders = append(folders, encode(filepath.Dir(filepath.Dir(program))))
	}
	return "host_image: {folders: [" + strings.Join(folders, ", ") + "]}\n"
}
