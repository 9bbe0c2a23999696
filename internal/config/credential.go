package config

import (
	"fmt"
	"os"
	"strings"
)

// Credential says where a secret is. Its value is read only by the service that uses it, as it uses it.
type Credential struct {
	FromEnv  string `json:"from_env"`
	FromFile string `json:"from_file"`
}

// Secret returns a credential's value, or nothing for an empty name.
func (c *Config) Secret(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	credential, ok := c.Credentials[name]
	if !ok {
		return "", fmt.Errorf("this server's config has no credential named %q", name)
	}
	value, where := os.Getenv(credential.FromEnv), "the variable "+credential.FromEnv
	if credential.FromFile != "" {
		data, err := os.ReadFile(credential.FromFile)
		if err != nil {
			return "", fmt.Errorf("the credential %s: %w", name, err)
		}
		value, where = strings.TrimPrefix(string(data), "\ufeff"), credential.FromFile
	}
	if value = strings.TrimSpace(value); value == "" {
		return "", fmt.Errorf("the credential %s is empty: set %s for the server", name, where)
	}
	return value, nil
}
