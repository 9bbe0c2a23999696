package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Images says where OCI images come from, and how many are kept.
type Images struct {
	// Default is the image of a job that names none. The default is host.
	Default string `json:"default"`
	// Registries has the settings of each that needs any, by host or host:port. One that is listed may have a
	// private address.
	Registries map[string]Registry `json:"registries"`
	// CacheSize bounds the unpacked images of one executor. The default is 20GiB.
	CacheSize contract.Size `json:"cache_size"`
	// MaxSize bounds the layers of one image, as they are downloaded. The default is 16GiB.
	MaxSize contract.Size `json:"max_size"`
}

// Registry is how one registry is reached.
type Registry struct {
	// Credential is used in place of Docker's. Its secret is "user:password", or the password of its basic_user.
	Credential string `json:"credential"`
	// CAFile is trusted for it, beside the system's authorities and the gateway's.
	CAFile string `json:"ca_file"`
	// PlainHTTP lets it be reached without TLS, as one on loopback always may.
	PlainHTTP bool `json:"plain_http"`
}

// Cache is CacheSize, or its default.
func (i Images) Cache() contract.Size { return cmp.Or(i.CacheSize, 20*contract.GiB) }

// Largest is MaxSize, or its default.
func (i Images) Largest() contract.Size { return cmp.Or(i.MaxSize, 16*contract.GiB) }

// NamesRegistry reports whether the operator wrote a registry's name out: under images, or in the policy.
func (c *Config) NamesRegistry(registry string) bool {
	names := []string{c.Images.Default}
	for _, most := range c.Policy.Ceilings {
		names = append(names, most.Images...)
	}
	_, listed := c.Images.Registries[registry]
	return listed || registry != reference.DockerHub && slices.ContainsFunc(names, func(name string) bool { return reference.RegistryOf(name) == registry })
}

// DockerCredentials lists the places in which Docker and Podman keep theirs, whether or not they exist.
func DockerCredentials() []string {
	home, _ := os.UserHomeDir()
	var paths []string
	for _, place := range [][2]string{
		{os.Getenv("DOCKER_CONFIG"), "config.json"}, {home, ".docker/config.json"}, {os.Getenv("REGISTRY_AUTH_FILE"), ""},
		{os.Getenv("XDG_RUNTIME_DIR"), "containers/auth.json"}, {os.Getenv("XDG_CONFIG_HOME"), "containers/auth.json"},
		{home, ".config/containers/auth.json"},
	} {
		if path, err := filepath.Abs(filepath.Join(place[0], place[1])); place[0] != "" && err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

func (c *checker) images() {
	if name := c.Images.Default; name != "" && name != contract.HostImage {
		_, err := reference.Parse(name)
		c.reportAt("images.default", err)
	}
	for name, registry := range c.Images.Registries {
		field := strictyaml.Key("images.registries", name)
		plain, err := reference.Registry(name)
		if c.reportAt(field, err); err == nil && plain != name {
			c.report(field, "is not written as in an image's full name", "write "+plain)
		}
		c.credentialName(field+".credential", registry.Credential)
		c.anchor(field+".ca_file", &registry.CAFile)
		c.Images.Registries[name] = registry
	}
}
