package oci

import (
	"context"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Image is one platform's build.
type Image struct {
	// Digest is that of its own manifest, even if it was found through an index.
	Digest   string
	Platform string
	// Env has entries of the form NAME=value.
	Env []string
	// Layers come lowest first.
	Layers []Layer

	source           Source
	manifest, config events.Blob
}

// Layer is a tar file of changes.
type Layer struct {
	// Digest and Size are those of the file as it is stored, and DiffID the digest of the tar within.
	Digest    string
	Size      int64
	MediaType string
	DiffID    string
}

// Open returns a platform's build of the manifest or index that has a digest, if its layers are within a size.
func Open(ctx context.Context, source Source, digest, platform string, largest contract.Size) (*Image, error) {
	s, err := survey(ctx, source, digest)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(s.builds, func(b Build) bool { return b.Platform == platform })
	if at < 0 {
		return nil, Errorf(WrongPlatform, "it is built for %s, and not for %s", strings.Join(s.builds.Platforms(), ", "), platform)
	}
	image, err := s.open(ctx, s.builds[at])
	if err != nil {
		return nil, err
	}
	return image, image.Within(largest)
}

// Size is that of its layers as they are stored.
func (i *Image) Size() (size int64) {
	for _, layer := range i.Layers {
		size += layer.Size
	}
	return size
}

// Within refuses an image whose Size is above the operator's bound.
func (i *Image) Within(largest contract.Size) error {
	if i.Size() > int64(largest) {
		return Errorf(TooLarge, "its layers have %d bytes, and the operator's images.max_size is %s", i.Size(), largest)
	}
	return nil
}

func (i *Image) files() (files []events.Blob) {
	for _, layer := range i.Layers {
		files = append(files, events.Blob{Digest: layer.Digest, Size: layer.Size})
	}
	return append(files, i.config, i.manifest)
}
