package oci

import (
	"cmp"
	"context"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/triplane-run/triplane/pkg/events"
)

// Build is an image's manifest for one platform, such as linux/amd64.
type Build struct{ Digest, Platform string }

// Builds are those of one image. Of two for a platform, the first is the one to run.
type Builds []Build

// Platforms lists those that there is a build for.
func (b Builds) Platforms() []string {
	var names []string
	for _, build := range b {
		names = append(names, build.Platform)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Survey returns the builds that a manifest or an index stands for. It takes an index's word for their platforms.
func Survey(ctx context.Context, source Source, digest string) (Builds, error) {
	s, err := survey(ctx, source, digest)
	return s.builds, err
}

type surveyor struct {
	source  Source
	builds  Builds
	indexes []events.Blob
	entries int
	// opened has the builds whose platform only their config could tell.
	opened map[string]*Image
}

func survey(ctx context.Context, source Source, digest string) (*surveyor, error) {
	s := &surveyor{source: source, opened: map[string]*Image{}}
	err := s.visit(ctx, digest)
	if err == nil && len(s.builds) == 0 {
		err = Errorf(NotAnImage, "it is an index that lists no image that can be run")
	}
	return s, err
}

func (s *surveyor) visit(ctx context.Context, digest string) error {
	d, err := readManifest(ctx, s.source, digest)
	if err != nil {
		return err
	}
	if d.Config != nil {
		image, err := d.image(ctx, s.source)
		if err == nil {
			s.builds, s.opened[digest] = append(s.builds, Build{digest, image.Platform}), image
		}
		return err
	}
	if s.entries += len(d.Manifests); s.entries > mostEntries {
		return Errorf(TooLarge, "its index has more than %d entries", mostEntries)
	}
	s.indexes = append(s.indexes, d.blob)
	// A build for a later variant, such as amd64/v3, needs a processor that an executor may not have.
	slices.SortStableFunc(d.Manifests, func(a, b v1.Descriptor) int { return cmp.Compare(variant(a), variant(b)) })
	for _, entry := range d.Manifests {
		switch {
		case entry.MediaType.IsIndex(), entry.MediaType.IsImage() && entry.Platform == nil:
			if err := s.visit(ctx, entry.Digest.String()); err != nil && !Is(err, NotAnImage) {
				return err
			}
		case entry.MediaType.IsImage() && events.ValidDigest(entry.Digest.String()):
			if platform := platformName(entry.Platform.OS, entry.Platform.Architecture); platform != "" {
				s.builds = append(s.builds, Build{entry.Digest.String(), platform})
			}
		}
	}
	return nil
}

func variant(entry v1.Descriptor) string { return cmp.Or(entry.Platform, &v1.Platform{}).Variant }

func (s *surveyor) open(ctx context.Context, build Build) (*Image, error) {
	if image, ok := s.opened[build.Digest]; ok {
		return image, nil
	}
	d, err := readManifest(ctx, s.source, build.Digest)
	if err != nil {
		return nil, err
	}
	if d.Config == nil {
		return nil, Errorf(NotAnImage, "its index lists %s as a manifest, which it is not", build.Digest)
	}
	image, err := d.image(ctx, s.source)
	if err == nil && image.Platform != build.Platform {
		return nil, Errorf(WrongPlatform, "its index lists %s for %s, but that is built for %s", build.Digest, build.Platform, image.Platform)
	}
	return image, err
}

// Contents is what a source holds of an image.
type Contents struct {
	// Images has each build that is there.
	Images []*Image
	// Files lists their files once each, and the indexes above them last.
	Files []events.Blob
}

// Inventory lists what an import must copy. It passes over the builds of an index whose manifests are absent, since
// tools save only the platform that they pulled.
func Inventory(ctx context.Context, source Source, digest string) (Contents, error) {
	s, err := survey(ctx, source, digest)
	if err != nil {
		return Contents{}, err
	}
	var c Contents
	add := func(files ...events.Blob) {
		for _, file := range files {
			if !slices.Contains(c.Files, file) {
				c.Files = append(c.Files, file)
			}
		}
	}
	empty := Errorf(NotFound, "none of the manifests that its index lists is there")
	lacking := map[string]bool{}
	for _, build := range s.builds {
		if _, err := source.Manifest(ctx, build.Digest); Is(err, NotFound) {
			lacking[build.Platform] = !slices.Contains(c.Builds().Platforms(), build.Platform)
			continue
		}
		if lacking[build.Platform] { // Open would ask for the one that is not there
			empty = Errorf(NotFound, "it holds only a later variant for %s, and executors run the plainest that an index lists: save that one", build.Platform)
			continue
		}
		image, err := s.open(ctx, build)
		if err != nil {
			return Contents{}, err
		}
		c.Images = append(c.Images, image)
		add(image.files()...)
	}
	if len(c.Images) == 0 {
		return Contents{}, empty
	}
	add(s.indexes...)
	return c, nil
}

// Builds returns those of the Images.
func (c Contents) Builds() (builds Builds) {
	for _, image := range c.Images {
		builds = append(builds, Build{image.Digest, image.Platform})
	}
	return builds
}

// Size is that of all the Files.
func (c Contents) Size() (size int64) {
	for _, file := range c.Files {
		size += file.Size
	}
	return size
}
