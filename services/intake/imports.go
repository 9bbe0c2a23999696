package intake

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/imports"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
	"github.com/triplane-run/triplane/services/intake/finder"
)

// An import decides what other people's jobs run in, and their checks too, so it takes an admin.
func (s *Service) imageRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/images", Need: Read, Summary: "List the imported images, and those that executors hold", Answer: JSON[events.Images](), serve: s.listImages},
		{
			Pattern: "POST /v1/images", Need: Admin, Summary: "Import an image whose manifests, config and layers were uploaded",
			Body: JSON[events.ImportRequest](), Answer: JSON[events.Import](), serve: s.importImage,
		},
		{Pattern: "DELETE /v1/images/{image...}", Need: Admin, Summary: "Remove an imported image", Answer: JSON[[]events.Import](), serve: s.removeImage},
		{
			Pattern: "POST /v1/images/pull", Need: Submit, Summary: "Have executors fetch an image, and follow them",
			Body: JSON[events.PullRequest](), Answer: Lines[events.Pulling](), serve: s.pullImage,
		},
		{
			Pattern: "POST /v1/images/prune", Need: Admin, Summary: "Have executors drop the images that are not in use",
			Body: JSON[events.PruneRequest](), Answer: JSON[[]events.Cache](), serve: s.pruneImages,
		},
	}
}

func (s *Service) importImage(w http.ResponseWriter, r *http.Request) error {
	ctx, c := r.Context(), callerOf(r)
	request, err := readJSON[events.ImportRequest](w, r, maxRequest)
	if err != nil {
		return err
	}
	name, err := imageName(request.Reference)
	if err != nil {
		return err
	}
	if name.Digest != "" {
		return events.Refuse(events.Invalid, "an image is imported under a tag, and its digest is its own: write %s:TAG", name.Repository())
	}
	store, err := s.prepare.UploadStore(c.Tenant, "", request.DataClass)
	if err != nil {
		return err
	}
	if err := s.mayImport(ctx, c, name, store); err != nil {
		return err
	}
	record := events.Import{
		Tenant: c.Tenant, By: c.Name, ByOperator: c.Operator, Time: time.Now().UTC(),
		Image: events.Image{Reference: name.String(), Digest: request.Digest, Imported: true, Store: s.Config.Stores.Record(store, "").Blobs},
	}
	if err := s.keepImage(ctx, &record, s.Stores.Uploads(c.Tenant, store)); err != nil {
		return finder.Refusal("", request.Reference, err)
	}
	if err := imports.Put(ctx, s.bus, record); err != nil {
		return err
	}
	s.bus.Log.Info().Str("by", c.Name).Str("tenant", c.Tenant).Str("digest", request.Digest).Msg("imported " + name.String())
	return writeJSON(w, record)
}

// mayImport refuses what no job could use, and what would displace an import of the operator's.
func (s *Service) mayImport(ctx context.Context, c auth.Caller, name reference.Reference, store string) error {
	if c.Operator || !s.Config.Governed() {
		return nil
	}
	usable := false
	for _, most := range s.Config.Policy.Of(c.Tenant) {
		usable = usable || most.TakesImports() && cmp.Or(most.Stores.Blobs, config.DefaultStore) == store && most.JudgeImage(name.String(), s.Config.Images.Default) == nil
	}
	if !usable {
		return events.Refuse(events.AbovePolicy, "no ceiling of the tenant %s lets a job run an import of its own named %s: "+
			"ask the operator to import it, or to list it under a ceiling's images and set imports: true there", c.Tenant, name)
	}
	_, err := s.changeableImports(ctx, c, name)
	return err
}

// changeableImports returns those that a name stands for, unless one is the operator's and the caller is not.
func (s *Service) changeableImports(ctx context.Context, c auth.Caller, name reference.Reference) ([]events.Import, error) {
	named, err := imports.In(ctx, s.bus, c.Tenant, name)
	named = slices.DeleteFunc(named, func(i events.Import) bool { return !imports.Answers(i, name) })
	if !c.Operator && slices.ContainsFunc(named, func(i events.Import) bool { return i.ByOperator }) {
		return nil, events.Refuse(events.Forbidden, "the operator imported %s, and only the operator may replace or remove it", name)
	}
	return named, err
}

// keepImage moves an image's files from the uploads, which expire, to a bucket of its own, and fills in its record.
func (s *Service) keepImage(ctx context.Context, record *events.Import, uploads blob.Bucket) error {
	contents, err := oci.Inventory(ctx, oci.Stored(uploads), record.Image.Digest)
	if err != nil {
		return err
	}
	record.Image.Platforms, record.Size = contents.Builds().Platforms(), contents.Size()
	err = finder.Runnable(record.Image.Platforms)
	for _, image := range contents.Images {
		err = cmp.Or(err, image.Within(s.Config.Images.Largest()))
	}
	if err != nil {
		return err
	}
	own := s.Stores.Image(record.Tenant, record.Image)
	for _, file := range contents.Files {
		switch uploaded, err := uploads.Stat(file.Digest); {
		case errors.Is(err, fs.ErrNotExist):
			return oci.Errorf(oci.NotFound, "its file %s was not uploaded", file.Digest)
		case err != nil:
			return err
		case uploaded != file:
			return oci.Errorf(oci.Corrupt, "its file %s has %d bytes, and its manifest says %d", file.Digest, uploaded.Size, file.Size)
		}
		if err := own.Share(uploads, file.Digest); err != nil {
			return err
		}
	}
	return nil
}

// removeImage takes the name away. The sweep removes the files, once no job needs them.
func (s *Service) removeImage(w http.ResponseWriter, r *http.Request) error {
	ctx, c, text := r.Context(), callerOf(r), r.PathValue("image")
	name, err := imageName(text)
	if err != nil {
		return err
	}
	named, err := s.changeableImports(ctx, c, name)
	if err != nil {
		return err
	}
	if len(named) == 0 {
		return events.Refuse(events.NotFound, "no imported image is named %s: `triplane image ls` lists them, and `triplane image prune` empties the caches", strictyaml.Quote(text))
	}
	for _, i := range named {
		if err := imports.Remove(ctx, s.bus, i); err != nil {
			return err
		}
		s.bus.Log.Info().Str("by", c.Name).Str("tenant", c.Tenant).Str("digest", i.Image.Digest).Msg("removed " + i.Image.Reference)
	}
	return writeJSON(w, named)
}
