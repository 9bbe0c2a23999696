package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	largestManifest = 4 * contract.MiB
	largestConfig   = 8 * contract.MiB
	mostLayers      = 256
	// mostEntries bounds those of an index and of all the indexes within it.
	mostEntries = 256
	// mostValues is judged before a manifest is decoded, where three bytes can stand for a descriptor of hundreds.
	mostValues = 100_000
)

// document is a manifest or an index. The field that names which is optional, so they are told apart by content.
type document struct {
	SchemaVersion int             `json:"schemaVersion"`
	ArtifactType  string          `json:"artifactType"`
	Manifests     []v1.Descriptor `json:"manifests"`
	Config        *v1.Descriptor  `json:"config"`
	Layers        []v1.Descriptor `json:"layers"`

	blob events.Blob
}

func readManifest(ctx context.Context, source Source, digest string) (*document, error) {
	if !events.ValidDigest(digest) {
		return nil, Errorf(NotAnImage, "it names a file by %s, which is no SHA-256 digest", strictyaml.Quote(digest))
	}
	data, err := source.Manifest(ctx, digest)
	if err != nil {
		return nil, err
	}
	d := &document{blob: events.BlobOf(data)}
	switch {
	case d.blob.Digest != digest:
		return nil, corrupt(digest)
	case json.Unmarshal(data, d) != nil:
		return nil, Errorf(NotAnImage, "%s is no manifest that can be read", digest)
	case d.SchemaVersion == 1:
		return nil, Errorf(NotAnImage, "its manifest has Docker's retired schema 1: push it again with a current tool")
	case (d.Config == nil) == (d.Manifests == nil):
		return nil, Errorf(NotAnImage, "%s must be either a manifest or an index", digest)
	}
	return d, nil
}

// settings is what matters here of an image's config.
type settings struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Config       struct {
		Env []string `json:"Env"`
	} `json:"config"`
	RootFS struct {
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

// image reads the config that a manifest names.
func (d *document) image(ctx context.Context, source Source) (*Image, error) {
	if err := d.runnable(); err != nil {
		return nil, err
	}
	image := &Image{Digest: d.blob.Digest, source: source, manifest: d.blob, config: blobOf(*d.Config)}
	r, err := openChecked(ctx, source, image.config, nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	var s settings
	if json.Unmarshal(data, &s) != nil || len(s.RootFS.DiffIDs) != len(d.Layers) {
		return nil, Errorf(NotAnImage, "its config %s does not describe its %d layers", image.config.Digest, len(d.Layers))
	}
	if image.Platform = platformName(s.OS, s.Architecture); image.Platform == "" {
		return nil, Errorf(NotAnImage, "its config %s names no operating system and architecture", image.config.Digest)
	}
	image.Env = slices.DeleteFunc(s.Config.Env, func(entry string) bool { return strings.IndexByte(entry, '=') < 1 || strings.ContainsRune(entry, 0) })
	for i, layer := range d.Layers {
		if !events.ValidDigest(s.RootFS.DiffIDs[i]) {
			return nil, Errorf(NotAnImage, "its config %s gives a layer no SHA-256 digest", image.config.Digest)
		}
		image.Layers = append(image.Layers, Layer{Digest: layer.Digest.String(), Size: layer.Size, MediaType: string(layer.MediaType), DiffID: s.RootFS.DiffIDs[i]})
	}
	return image, nil
}

// runnable refuses a manifest that stands for something else than a root filesystem, such as a chart or a signature.
func (d *document) runnable() error {
	artifact := func(kind string) error {
		return Errorf(NotAnImage, "it is an artifact of the type %s, and no image that can be run", strictyaml.Quote(kind))
	}
	switch {
	case !d.Config.MediaType.IsConfig():
		return artifact(cmp.Or(d.ArtifactType, string(d.Config.MediaType)))
	case d.Config.Size > int64(largestConfig):
		return Errorf(TooLarge, "its config is larger than %s", largestConfig)
	}
	if err := CheckLayerCount(len(d.Layers)); err != nil {
		return err
	}
	for _, layer := range d.Layers {
		if !isTar(layer.MediaType) {
			return artifact(string(layer.MediaType))
		}
	}
	const largestFile = 1 << 50 // so that no sum of sizes overflows
	for _, file := range append(slices.Clip(d.Layers), *d.Config) {
		if !events.ValidDigest(file.Digest.String()) || file.Size < 0 || file.Size > largestFile {
			return Errorf(NotAnImage, "its manifest gives a file no SHA-256 digest, or no size")
		}
	}
	return nil
}

// CheckLayerCount refuses an image that has too many.
func CheckLayerCount(layers int) error {
	if layers > mostLayers {
		return Errorf(TooLarge, "it has %d layers, and may have %d", layers, mostLayers)
	}
	return nil
}

func isTar(media types.MediaType) bool {
	return media.IsLayer() || media == "application/vnd.docker.image.rootfs.diff.tar.zstd"
}

func blobOf(d v1.Descriptor) events.Blob { return events.Blob{Digest: d.Digest.String(), Size: d.Size} }

// platformName is empty for what is no platform, such as the unknown/unknown of an attestation.
func platformName(system, architecture string) string {
	for _, word := range []string{system, architecture} {
		if word == "" || word == "unknown" || len(word) > 16 || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
			return ""
		}
	}
	return system + "/" + cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[architecture], architecture)
}
