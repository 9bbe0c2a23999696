package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/minio/minio-go/v7"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/blob/s3"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

// copyObjects gives a job its own copy of each file that it names in S3, and records which version that was.
// pinned has those of the job that it tries again.
func (p *Preparer) copyObjects(ctx context.Context, ref events.Ref, submission *events.Submission, pinned map[string]events.Object) error {
	room, files := p.UploadLimit(ref.Tenant), submission.Job.Files
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := files[name]
		if file.S3 == "" {
			continue
		}
		place, err := admit.Input(ref.Tenant, submission.Job, file, p.Config)
		if err != nil {
			return err
		}
		wanted := file
		if file.Blob != "" { // only a stored job has both, so this is no replacement
			wanted.Version, wanted.Digest = pinned[name].Version, file.Blob
		}
		object, err := p.copyObject(ctx, p.Config.Stores.Inputs[place], wanted, room, p.Stores.Job(ref, submission.Stores))
		if problem, ok := errors.AsType[contract.Problem](err); ok {
			problem.Field = "files." + name
			return contract.Problems{problem}
		}
		if err != nil {
			return fmt.Errorf("copy %s: %w", file.S3, err)
		}
		if submission.Objects == nil {
			submission.Objects = map[string]events.Object{}
		}
		file.Blob, room = object.Blob.Digest, room-contract.Size(object.Blob.Size)
		files[name], submission.Objects[name] = file, object
	}
	return nil
}

// copyObject takes the bytes, the version and the ETag from one answer, so that they belong together. An error
// that is a contract.Problem is the job's.
func (p *Preparer) copyObject(ctx context.Context, at config.S3, file contract.File, room contract.Size, own blob.Bucket) (events.Object, error) {
	client, err := s3.Client(p.Config, at)
	if err != nil {
		return events.Object{}, err
	}
	_, key := file.Object()
	body, info, _, err := minio.Core{Client: client}.GetObject(ctx, at.Bucket, key, minio.GetObjectOptions{VersionID: file.Version})
	if err != nil {
		return events.Object{}, unreadable(file, err)
	}
	defer body.Close()
	switch {
	case file.Version != "" && cmp.Or(info.VersionID, noVersion) != file.Version:
		return events.Object{}, absentObject(file)
	case info.Size > int64(room):
		return events.Object{}, events.Refuse(events.TooLarge, "%s has %s, and the tenant's upload_size leaves the job room for %s", file.S3, contract.Size(info.Size), room)
	}
	stored, err := own.Put(io.LimitReader(body, int64(room)))
	switch {
	case err != nil:
		return events.Object{}, err
	case stored.Size != info.Size:
		return events.Object{}, fmt.Errorf("%d bytes came, and not %d", stored.Size, info.Size)
	case file.Digest != "" && stored.Digest != file.Digest:
		return events.Object{}, contract.Problem{
			Message: fmt.Sprintf("%s has the digest %s, and not %s", file.S3, stored.Digest, file.Digest),
			Fix:     "name the version that you mean or, to take what is there now, send the job from its file with no digest",
		}
	}
	return events.Object{URL: file.S3, Version: info.VersionID, ETag: info.ETag, Blob: stored}, nil
}

// noVersion is S3's name for the version of an object in a bucket that keeps none.
const noVersion = "null"

// unreadable blames the job for an answer that would be the same another time.
func unreadable(file contract.File, err error) error {
	switch answer := minio.ToErrorResponse(err); {
	case answer.Code == minio.AccessDenied:
		// S3 says this of a missing object too, to one who may not list the bucket.
		return contract.Problem{Message: file.S3 + " is not there, or the operator's credential may not read it", Fix: "check the key, or ask the operator"}
	case answer.StatusCode == http.StatusNotFound,
		file.Version != "" && (answer.StatusCode == http.StatusMethodNotAllowed || answer.Code == minio.InvalidArgument): // a deletion, or no id at all
		return absentObject(file)
	case s3.Lasting(answer):
		return contract.Problem{
			Message: fmt.Sprintf("S3 refuses to give %s: %s (%d)", file.S3, answer.Code, answer.StatusCode),
			Fix:     "check the object, or ask the operator to check its bucket under stores.inputs",
		}
	}
	return err
}

func absentObject(file contract.File) error {
	if file.Version != "" {
		return contract.Problem{Message: fmt.Sprintf("%s has no version %q", file.S3, file.Version), Fix: "check it or, to take the latest, send the job from its file with no version"}
	}
	return contract.Problem{Message: "there is no object " + file.S3, Fix: "check the key, which is taken as it is written"}
}
