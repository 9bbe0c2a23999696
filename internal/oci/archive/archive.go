// Package archive reads the images in an OCI layout, or in a file that `docker save` wrote.
package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/events"
)

// Archive is an oci.Source.
type Archive struct {
	files
	entries []Entry
	// documents has, by digest, those that are not among the blobs. paths has the files that are not named by theirs.
	documents map[string][]byte
	paths     map[string]string
}

// Entry is one image, under one of its names.
type Entry struct {
	// Name may be empty. A layout may give only a tag.
	Name, Digest string
}

// mostImages bounds the entries of an archive, each name of an image counted.
const mostImages = 1000

var errTooManyImages = fmt.Errorf("it lists more than %d images", mostImages)

// Open reads a folder, or a tar file that may be compressed with gzip or zstd.
func Open(ctx context.Context, path string) (*Archive, error) {
	opened, err := openFiles(ctx, path)
	if err != nil {
		return nil, err
	}
	a := &Archive{files: opened, documents: map[string][]byte{}, paths: map[string]string{}}
	// Since release 25 Docker writes both forms into one file, of which the layout keeps the image's digest.
	if err = a.readLayout(); err == nil && len(a.entries) == 0 {
		err = a.readSaved(ctx)
	}
	if err == nil && len(a.entries) == 0 {
		err = errors.New("it holds no image: give an OCI layout, which has an index.json, or a file from `docker save` (and not `docker export`)")
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// readJSON leaves document as it is if there is no such file.
func readJSON[T any](from files, name string, document *T) ([]byte, error) {
	r, err := from.open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := oci.ReadDocument(r)
	if err == nil {
		err = json.Unmarshal(data, document)
	}
	if err != nil {
		return nil, fmt.Errorf("its %s cannot be read: %w", name, err)
	}
	return data, nil
}

func (a *Archive) readLayout() error {
	var index v1.IndexManifest
	data, err := readJSON(a.files, "index.json", &index)
	if len(index.Manifests) > mostImages {
		return errTooManyImages
	}
	builds := map[string]bool{}
	for _, m := range index.Manifests {
		entry := Entry{cmp.Or(m.Annotations["io.containerd.image.name"], m.Annotations["org.opencontainers.image.ref.name"]), m.Digest.String()}
		attached := m.Annotations["io.containerd.manifest.subject"] != "" || m.Annotations["vnd.docker.reference.digest"] != ""
		if attached || slices.Contains(a.entries, entry) {
			continue // a signature or an attestation
		}
		a.entries = append(a.entries, entry)
		if m.Platform != nil && entry.Name == a.entries[0].Name {
			builds[m.Platform.String()] = true
		}
	}
	// Entries that differ only in their platform are one image, and the layout's index is its own.
	if len(a.entries) > 1 && len(builds) == len(a.entries) {
		a.entries = []Entry{{a.entries[0].Name, a.keep(data)}}
	}
	return err
}

func (a *Archive) keep(document []byte) (digest string) {
	digest = events.BlobOf(document).Digest
	a.documents[digest] = document
	return digest
}

// Choose returns the images to import, each with the name that it is to have. With no name, that is all of them under
// their own. A name is given to the only image, or picks out one of several by its name or its tag.
func (a *Archive) Choose(name string) ([]Entry, error) {
	if name == "" {
		if slices.ContainsFunc(a.entries, func(e Entry) bool { return !strings.ContainsAny(e.Name, "/:") }) {
			return nil, errors.New("it does not say what its image is called: give a name, such as tools:1")
		}
		return a.entries, nil
	}
	wanted, err := reference.Parse(name)
	if err != nil {
		return nil, err
	}
	only := !slices.ContainsFunc(a.entries, func(e Entry) bool { return e.Digest != a.entries[0].Digest })
	var names []string
	for _, e := range a.entries {
		if own, _ := reference.Parse(e.Name); only || own == wanted || e.Name == wanted.Tag {
			return []Entry{{name, e.Digest}}, nil
		}
		names = append(names, cmp.Or(e.Name, "one with no name"))
	}
	return nil, fmt.Errorf("it holds several images, and none has that name or tag: %s", strings.Join(names, ", "))
}

// Manifest implements oci.Source.
func (a *Archive) Manifest(ctx context.Context, digest string) ([]byte, error) {
	r, err := a.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return oci.ReadDocument(r)
}

// Blob implements oci.Source.
func (a *Archive) Blob(_ context.Context, digest string) (io.ReadCloser, error) {
	if document, ok := a.documents[digest]; ok {
		return io.NopCloser(bytes.NewReader(document)), nil
	}
	r, err := a.open(cmp.Or(a.paths[digest], "blobs/"+strings.Replace(digest, ":", "/", 1)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, oci.Errorf(oci.NotFound, "its file %s is missing: save the image again", digest)
	}
	return r, err
}
