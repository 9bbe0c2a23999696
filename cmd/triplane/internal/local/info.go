// Package local connects a command to the server of its data directory, and starts one if there is none.
package local

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/events"
)

// Routes that a server has on its socket alone.
const (
	InfoPath = "/local/info"
	// YieldPath asks a background server to exit: with ?now=true as soon as it has drained, and
	// otherwise only if it is idle.
	YieldPath = "/local/yield"
)

// Info is what a command must know of a server before it uses it.
type Info struct {
	Background bool   `json:"background"`
	Config     string `json:"config"`
	Version    string `json:"version"`
	// Secrets has a digest of each secret that is set in the environment.
	Secrets map[string]string `json:"secrets"`
	// Drivers is the stamp of what its executor's drivers were made from, if it has an executor.
	Drivers string `json:"drivers,omitempty"`
	// Docker is where the environment says that the logins to registries are.
	Docker []string `json:"docker,omitempty"`
	// NoSandbox says why the server has no executor.
	NoSandbox string `json:"no_sandbox,omitempty"`
}

// Describe gives the Info of a server that this process would start.
func Describe(c *config.Config) Info {
	info := Info{Config: c.Path, Version: c.Version, Secrets: map[string]string{}, Docker: dockerEnv()}
	for name, credential := range c.Credentials {
		if value := os.Getenv(credential.FromEnv); value != "" {
			info.Secrets[name] = events.BlobOf([]byte(value)).Digest
		}
	}
	for _, name := range vercelapi.Variables {
		if value := os.Getenv(name); value != "" && len(c.VercelPools()) > 0 {
			info.Secrets[name] = events.BlobOf([]byte(value)).Digest
		}
	}
	return info
}

// dockerEnv returns those variables with absolute paths, since a background server has another working folder.
func dockerEnv() (env []string) {
	for _, name := range []string{"DOCKER_CONFIG", "REGISTRY_AUTH_FILE"} {
		if value := os.Getenv(name); value != "" {
			if path, err := filepath.Abs(value); err == nil {
				env = append(env, name+"="+path)
			}
		}
	}
	return env
}

// differs says how a server is not the one that a command was given, if it is not. What a command leaves
// unsaid is no difference, unless exact is set.
func (server Info) differs(given Info, exact bool) string {
	switch {
	case given.Config == "" && !exact:
		return ""
	case server.Config == "" && given.Config != "":
		return "no config"
	case server.Config != given.Config:
		return "the config " + server.Config
	case server.Version != given.Version:
		return "an older version of " + server.Config
	case exact && !maps.Equal(server.Secrets, given.Secrets):
		return "other secrets in its environment"
	case exact && !slices.Equal(server.Docker, given.Docker):
		return "another DOCKER_CONFIG or REGISTRY_AUTH_FILE"
	}
	for name, digest := range given.Secrets {
		if server.Secrets[name] != digest {
			return "another value of the credential " + name
		}
	}
	return ""
}
