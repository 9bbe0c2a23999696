// Package registry reads images from OCI registries. A job chooses the registry, and the registry chooses where its
// tokens and files come from, so every address is judged, and nothing that a server says is repeated.
package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/events"
)

// patience is how long a server may take over a small answer, or stay silent within a large one.
const patience = 30 * time.Second

// Repository is an oci.Source. It logs in when it is first used.
type Repository struct {
	config *config.Config
	name   reference.Reference

	mu      sync.Mutex
	session *session
}

type session struct {
	client    *http.Client
	url       string
	anonymous bool
}

// Open returns the repository of the image with a name.
func Open(c *config.Config, image string) (*Repository, error) {
	parsed, err := reference.Parse(image)
	if err != nil {
		return nil, err
	}
	return &Repository{config: c, name: parsed}, nil
}

func (r *Repository) login(ctx context.Context) (*session, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session != nil {
		return r.session, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	way, err := newWay(r.config, r.name.Registry)
	if err != nil {
		return nil, err
	}
	var options []name.Option
	if way.mayBePlain(r.name.Registry) {
		options = append(options, name.Insecure) // TLS is still tried first
	}
	host, err := name.NewRegistry(r.name.Registry, options...)
	if err != nil {
		return nil, err
	}
	repository := host.Repo(r.name.Path)
	secret, err := r.credential(ctx, repository)
	if err != nil {
		return nil, err
	}
	s := &session{url: "https://" + host.RegistryStr() + "/v2/" + r.name.Path, anonymous: secret == authn.Anonymous}
	authorised, err := transport.NewWithContext(ctx, host, secret, way, []string{repository.Scope(transport.PullScope)})
	if err != nil {
		if err = r.explain(err, s, "OCI API"); !oci.Lasting(err) && refusesRealm(ctx, host, way) {
			err = oci.Errorf(oci.Forbidden, "the registry %s names a token server that may not be asked: one at a private address needs a host name, "+
				"and that of a registry with TLS needs TLS too", r.name.Registry)
		}
		return nil, err
	}
	s.client = &http.Client{Transport: authorised}
	r.session = s
	return s, nil
}

var accepted = strings.Join([]string{
	string(types.OCIImageIndex), string(types.OCIManifestSchema1), string(types.DockerManifestList), string(types.DockerManifestSchema2),
}, ", ")

// fetch returns an answer of 200 or 206. what names the thing asked for, in case it is not there.
func (r *Repository) fetch(ctx context.Context, method, path string, header http.Header, what string) (*http.Response, error) {
	s, err := r.login(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := s.client.Do(request)
	if err == nil && response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		_ = response.Body.Close()
		err = &transport.Error{StatusCode: response.StatusCode}
	}
	if err != nil {
		return nil, r.explain(err, s, what)
	}
	return response, nil
}

// Resolve returns the digest that a tag stands for now.
func (r *Repository) Resolve(ctx context.Context, tag string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := r.login(ctx); err != nil {
		return "", err
	}
	// Docker Hub counts a GET against its limit on pulls, and not a HEAD. Not every registry answers one well.
	if response, err := r.fetch(ctx, http.MethodHead, "/manifests/"+tag, http.Header{"Accept": {accepted}}, ""); err == nil {
		_ = response.Body.Close()
		if digest := response.Header.Get("Docker-Content-Digest"); events.ValidDigest(digest) {
			return digest, nil
		}
	}
	manifest, err := r.manifest(ctx, tag, r.name.Path+":"+tag)
	return events.BlobOf(manifest).Digest, err
}

// Manifest implements oci.Source.
func (r *Repository) Manifest(ctx context.Context, digest string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return r.manifest(ctx, digest, r.name.Path+"@"+digest)
}

func (r *Repository) manifest(ctx context.Context, id, what string) ([]byte, error) {
	response, err := r.fetch(ctx, http.MethodGet, "/manifests/"+id, http.Header{"Accept": {accepted}}, "image "+what)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	manifest, err := oci.ReadDocument(response.Body)
	if err != nil && !oci.Lasting(err) {
		return nil, r.unreachable(err)
	}
	return manifest, err
}

// Blob implements oci.Source.
func (r *Repository) Blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	const longest = 2 * time.Hour
	ctx, cancel := context.WithTimeout(ctx, longest)
	d := &download{ctx: ctx, cancel: cancel, from: r, digest: digest}
	if err := d.connect(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}
