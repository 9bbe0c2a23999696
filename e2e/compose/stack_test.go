//go:build tools

package compose

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

// stack is the deployment, as its operator handles it.
type stack struct {
	// dir is deploy/compose, and scratch a folder for the test's own files.
	dir, scratch string
}

// The door, at its default addresses. They are free, since the network namespace is the test's.
const (
	apiURL  = "https://localhost:7700"
	natsURL = "tls://localhost:4222"
)

func newStack(t *testing.T, scratch string) *stack {
	s := &stack{dir: filepath.Join(harness.Project(t), "deploy", "compose"), scratch: scratch}
	// Whoever runs the test may have a deployment of their own in that folder.
	t.Setenv("COMPOSE_FILE", filepath.Join(s.dir, "compose.yaml"))
	t.Setenv("COMPOSE_DISABLE_ENV_FILE", "true")
	t.Setenv("TRIPLANE_SECRETS_DIR", s.path("secrets"))
	for _, name := range []string{
		"TRIPLANE_API_ADDRESS", "TRIPLANE_NATS_ADDRESS", "TRIPLANE_HOSTS", "TRIPLANE_NATS_TENANTS", "TRIPLANE_SLOTS",
		"TRIPLANE_CONFIG_DIR", "EXECUTOR_IMAGE", "RELEASE", "COMPOSE_PROJECT_NAME", "COMPOSE_PROFILES", "COMPOSE_ENV_FILES",
	} {
		t.Setenv(name, "") // so that it is put back
		require.NoError(t, os.Unsetenv(name))
	}
	t.Cleanup(func() { s.keepLogs(t) })
	return s
}

func (s *stack) path(name string) string { return filepath.Join(s.scratch, name) }

func (s *stack) compose(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "docker-compose", append([]string{"--project-directory", s.dir}, args...)...)
}

// up returns once every container is healthy.
func (s *stack) up(t *testing.T, replicas map[string]int) {
	t.Helper()
	args := []string{"up", "--detach", "--wait", "--wait-timeout", "300"}
	for service, count := range replicas {
		args = append(args, "--scale", fmt.Sprintf("%s=%d", service, count))
	}
	s.compose(t, args...)
}

// container is what Docker says of one.
type container struct {
	Name  string
	State struct {
		Running bool
		Pid     int
		Health  struct{ Status string }
	}
	RestartCount int
	Config       struct {
		User   string
		Env    []string
		Labels map[string]string
	}
	HostConfig struct {
		Privileged, ReadonlyRootfs   bool
		CapAdd, CapDrop, SecurityOpt []string
		MaskedPaths                  []string
		PidMode                      string
		Devices                      []struct{ PathOnHost string }
	}
	Mounts []struct {
		Name, Source, Destination string
		RW                        bool
	}
	NetworkSettings struct {
		Networks map[string]struct{ IPAddress string }
	}
}

func (c container) service() string { return c.Config.Labels["com.docker.compose.service"] }

// path is where this machine has one of a running container's files.
func (c container) path(name string) string { return fmt.Sprintf("/proc/%d/root%s", c.State.Pid, name) }

// address is the container's on any of its networks. The test's namespace is on all of them.
func (c container) address() string {
	for _, network := range c.NetworkSettings.Networks {
		return network.IPAddress
	}
	return ""
}

// containers lists those of some services, or all.
func (s *stack) containers(t *testing.T, services ...string) []container {
	t.Helper()
	ids := strings.Fields(run(t, "docker", "ps", "--all", "--quiet"))
	if len(ids) == 0 {
		return nil
	}
	var all []container
	require.NoError(t, json.Unmarshal([]byte(run(t, "docker", append([]string{"inspect"}, ids...)...)), &all))
	slices.SortFunc(all, func(a, b container) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(all, func(c container) bool { return len(services) > 0 && !slices.Contains(services, c.service()) })
}

// secret returns one of the files that a service was dealt.
func (s *stack) secret(t *testing.T, service, name string) string {
	t.Helper()
	return strings.TrimSpace(read(t, s.containers(t, service)[0].path("/run/triplane/"+name)))
}

func (s *stack) keepLogs(t *testing.T) {
	if !t.Failed() && *logDir == "" {
		return
	}
	for _, c := range s.containers(t) {
		log, _ := exec.Command("docker", "logs", c.Name).CombinedOutput() // if it fails, it says why
		if *logDir != "" {
			write(t, filepath.Join(*logDir, c.Name+".log"), string(log))
		} else {
			t.Logf("%s:\n%s", c.Name, log[max(0, len(log)-4<<10):])
		}
	}
}

// get uses no proxy, whatever the environment says.
func get(url string) (string, error) {
	direct := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := direct.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// fetchClient copies the program and the CA's certificate out of the deployment. So the suite's client is
// the very build that the services are.
func (s *stack) fetchClient(t *testing.T) {
	s.compose(t, "cp", "intake:/usr/local/bin/triplane", s.path("triplane"))
	s.compose(t, "cp", "intake:/run/triplane/ca.pem", s.path("ca.pem"))
	require.NoError(t, os.Chmod(s.path("ca.pem"), 0o644))
}
