package archive

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/triplane-run/triplane/internal/oci"
)

// savedImage is an entry of the manifest.json of `docker save`, which names files by their paths.
type savedImage struct {
	Config           string
	RepoTags, Layers []string
}

// readSaved writes a manifest for each image, since that form has none. The same file always gets the same.
func (a *Archive) readSaved(ctx context.Context) error {
	var images []savedImage
	if _, err := readJSON(a.files, "manifest.json", &images); err != nil {
		return err
	}
	described := map[string]v1.Descriptor{}
	for _, image := range images {
		if len(image.RepoTags) == 0 {
			image.RepoTags = []string{""}
		}
		if len(a.entries)+len(image.RepoTags) > mostImages {
			return errTooManyImages
		}
		if err := oci.CheckLayerCount(len(image.Layers)); err != nil {
			return err
		}
		var all []v1.Descriptor
		for _, name := range append([]string{image.Config}, image.Layers...) {
			if _, done := described[name]; !done {
				d, err := a.describe(ctx, name)
				if err != nil {
					return fmt.Errorf("its manifest.json names a file that cannot be read: %w", err)
				}
				described[name], a.paths[d.Digest.String()] = d, name
			}
			all = append(all, described[name])
		}
		all[0].MediaType = types.OCIConfigJSON
		manifest, err := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: all[0], Layers: all[1:]})
		if err != nil {
			return err
		}
		digest := a.keep(manifest)
		for _, name := range image.RepoTags {
			a.entries = append(a.entries, Entry{name, digest})
		}
	}
	return nil
}

// describe takes a file for a layer.
func (a *Archive) describe(ctx context.Context, name string) (d v1.Descriptor, err error) {
	if err := ctx.Err(); err != nil {
		return d, err
	}
	r, err := a.open(name)
	if err != nil {
		return d, err
	}
	defer r.Close()
	buffered := bufio.NewReaderSize(r, 256<<10)
	if d.MediaType, err = oci.LayerType(buffered); err == nil {
		d.Digest, d.Size, err = v1.SHA256(buffered)
	}
	return d, err
}
