//go:build tools

package compose

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// startEngine starts containerd and Docker's daemon, with all that they store under scratch, and points this
// process's environment at them. They end with the namespace.
func startEngine(t *testing.T, scratch string) {
	in := func(name string) string { return filepath.Join(scratch, name) }
	t.Setenv("DOCKER_HOST", "unix:///run/docker.sock")
	t.Setenv("DOCKER_CONFIG", in("cli"))
	t.Setenv("DOCKER_BUILDKIT", "0") // Compose would need the buildx plugin

	daemon(t, in("containerd.log"), "containerd", "--config", write(t, in("containerd.toml"), fmt.Sprintf(`
version = 2
root = %q
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
`, in("containerd"))))
	// The key would otherwise be written to /etc/docker.
	settings := write(t, in("daemon.json"), fmt.Sprintf(`{"deprecated-key-path": %q}`, in("key.json")))
	daemon(t, in("dockerd.log"), "dockerd", "--config-file", settings, "--containerd", "/run/containerd/containerd.sock",
		"--iptables=false", "--ip-forward=false", "--data-root", in("docker"), "--cgroup-parent", filepath.Base(scratch),
		"--dns", "127.0.0.1") // so that a name which no container has is asked of nobody
	eventually(t, "Docker's daemon answers", func() error {
		if _, err := output(exec.Command("docker", "version")); err != nil {
			return fmt.Errorf("%w\n%s", err, read(t, in("dockerd.log")))
		}
		return nil
	})
}

func daemon(t *testing.T, log, program string, args ...string) {
	file, err := os.Create(log)
	require.NoError(t, err)
	defer file.Close()
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = file, file
	require.NoError(t, command.Start(), "`.ci/run install` fetches Docker's programs, and `make test-compose` finds them")
}
