package registry

import (
	"context"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/triplane-run/triplane/internal/oci"
)

// credential returns the operator's for the registry, or else Docker's. Both are read anew each time, so that a new
// login needs no restart.
func (r *Repository) credential(ctx context.Context, repository name.Repository) (authn.Authenticator, error) {
	if named := r.config.Images.Registries[r.name.Registry].Credential; named != "" {
		secret, err := r.config.GitSecret(named)
		if err != nil {
			return nil, unreadable("credential "+named, r.name.Registry)
		}
		user, password, ok := strings.Cut(secret, ":")
		if !ok {
			return nil, oci.Errorf(oci.Denied, "the operator's credential for the registry %s has no user: give it a basic_user", r.name.Registry)
		}
		return &authn.Basic{Username: user, Password: password}, nil
	}

	// The keychain may run a helper program, and would wait for it for ever.
	found := make(chan authn.Authenticator, 1)
	go func() {
		secret, _ := authn.DefaultKeychain.Resolve(repository) // its error may quote the file, or the helper's output
		found <- secret
	}()
	select {
	case <-ctx.Done():
		return nil, oci.Errorf(oci.Unreachable, "Docker's credential helper gave no answer for the registry %s", r.name.Registry)
	case secret := <-found:
		if secret == nil {
			return nil, oci.Errorf(oci.Denied, "the server's Docker credentials for the registry %s cannot be read: check its config.json, "+
				"and that any helper named there is on the server's PATH and works", r.name.Registry)
		}
		return secret, nil
	}
}
