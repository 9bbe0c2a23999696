// Package ocitest builds images in memory, and serves them as a registry does.
package ocitest

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/pkg/events"
)

// Platform is that of the images which an executor in this process can run.
const Platform = "linux/" + runtime.GOARCH

// Store is an oci.Source and an http.Handler, with the same files in every repository. The zero value is empty.
type Store struct {
	// files has the content of each digest and tag.
	files sync.Map
}

// Put stores data under its digest.
func (s *Store) Put(media types.MediaType, data []byte) v1.Descriptor {
	digest, size, _ := v1.SHA256(bytes.NewReader(data))
	s.Set(digest.String(), data)
	return v1.Descriptor{MediaType: media, Digest: digest, Size: size}
}

// PutJSON stores a document.
func PutJSON[T any](s *Store, media types.MediaType, document T) v1.Descriptor {
	data, err := json.Marshal(document)
	if err != nil {
		panic(err)
	}
	return s.Put(media, data)
}

// Set stores data under any digest, which is how a file is damaged.
func (s *Store) Set(digest string, data []byte) { s.files.Store(digest, data) }

// Delete loses a file.
func (s *Store) Delete(digest string) { s.files.Delete(digest) }

// Get returns a file, or nil.
func (s *Store) Get(digest string) []byte {
	data, _ := s.files.Load(digest)
	content, _ := data.([]byte)
	return content
}

// Tag names a manifest or an index.
func (s *Store) Tag(tag, digest string) { s.Set(tag, s.Get(digest)) }

// Image stores an image of tar files, which it compresses, and returns its digest.
func (s *Store) Image(env []string, layers ...[]byte) string {
	return s.Build(Platform, env, layers...).Digest.String()
}

// Build is Image for any platform. It returns an entry for an index.
func (s *Store) Build(platform string, env []string, layers ...[]byte) v1.Descriptor {
	system, architecture, _ := strings.Cut(platform, "/")
	config := v1.ConfigFile{OS: system, Architecture: architecture, Config: v1.Config{Env: env}, RootFS: v1.RootFS{Type: "layers"}}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
	for _, layer := range layers {
		diffID, _, _ := v1.SHA256(bytes.NewReader(layer))
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, diffID)
		manifest.Layers = append(manifest.Layers, s.Put(types.OCILayer, Gzip(layer)))
	}
	manifest.Config = PutJSON(s, types.OCIConfigJSON, config)
	entry := PutJSON(s, types.OCIManifestSchema1, manifest)
	entry.Platform = config.Platform()
	return entry
}

// Index stores an index, and returns its digest.
func (s *Store) Index(entries ...v1.Descriptor) string {
	return PutJSON(s, types.OCIImageIndex, v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: entries}).Digest.String()
}

// Gzip compresses data.
func Gzip(data []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

// Manifest implements oci.Source.
func (s *Store) Manifest(_ context.Context, digest string) ([]byte, error) {
	if data := s.Get(digest); data != nil {
		return data, nil
	}
	return nil, oci.Errorf(oci.NotFound, "there is no file %s", digest)
}

// Blob implements oci.Source.
func (s *Store) Blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	data, err := s.Manifest(ctx, digest)
	return io.NopCloser(bytes.NewReader(data)), err
}

func (s *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := path.Base(r.URL.Path)
	switch data := s.Get(id); {
	case r.URL.Path == "/v2/":
	case data == nil:
		http.NotFound(w, r)
	default:
		w.Header().Set("Docker-Content-Digest", events.BlobOf(data).Digest)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

// Serve runs a registry on loopback until the test ends, and returns its host and port.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
