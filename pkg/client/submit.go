package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Pack uploads a job's local source and files, and returns the job with digests in their place. Paths are
// relative to dir. The warnings say what was left out, such as edits that a git source has not committed.
// If a path cannot be read, the error is contract.Problems.
func (c *Client) Pack(ctx context.Context, job contract.Job, dir string) (packed contract.Job, warnings []string, err error) {
	// A failed upload is the server's trouble. Any other failure is the job's.
	var undelivered error
	upload := func(ctx context.Context, r io.Reader) (events.Blob, error) {
		source := &watchedReader{Reader: r}
		stored, err := c.upload(ctx, job, sizeOf(r), source)
		if !source.failed.Load() {
			undelivered = err
		}
		return stored, err
	}
	blame := func(field string, err error) error {
		if ours := cmp.Or(ctx.Err(), undelivered); ours != nil {
			return ours
		}
		return contract.Problems{{Field: field, Message: err.Error()}}
	}

	if job.Source != nil {
		// The base commit may be fixed by an inline contract. Whatever else is wrong, the server will say.
		source := job.SourceAtBase()
		if resolved, err := contract.Resolve(job, nil); err == nil {
			source = resolved.SourceAtBase()
		}
		var uploaded contract.Source
		memory := pack.Memory{Dir: c.CacheDir, Held: func(ctx context.Context, digest string) bool { return c.holds(ctx, job, digest) }}
		err := c.redo(ctx, func() (err error) {
			if uploaded, warnings, err = memory.Source(ctx, source, dir, upload); err != nil {
				return blame("source", err)
			}
			return nil
		})
		if err != nil {
			return job, nil, err
		}
		job.Source = &uploaded
	}
	job.Files = maps.Clone(job.Files)
	for name, file := range job.Files {
		if file.Path == "" {
			continue
		}
		stored, err := c.uploadFile(ctx, dir, file.Path, upload)
		if err != nil {
			return job, nil, blame("files."+name, err)
		}
		job.Files[name] = contract.File{Blob: stored.Digest}
	}
	return job, warnings, nil
}

func (c *Client) uploadFile(ctx context.Context, dir, path string, upload pack.Upload) (stored events.Blob, err error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	send := func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		stored, err = upload(ctx, file)
		return err
	}
	switch info, unknown := os.Stat(path); {
	case unknown == nil && info.IsDir():
		err = fmt.Errorf("%s is a folder: name each file, or make it the source", path)
	case unknown == nil && info.Mode().IsRegular():
		err = c.redo(ctx, send)
	default:
		err = send() // of a pipe, a second try would store only the rest
	}
	return stored, err
}

// Upload stores a file for jobs to name by its digest. As r can be read only once, it is not tried again after a
// failure. Where the operator's policy has a store for each data class, use UploadFor.
func (c *Client) Upload(ctx context.Context, r io.Reader) (events.Blob, error) {
	return c.UploadFor(ctx, contract.Job{}, r)
}

// UploadFor is Upload to the store in which the policy keeps that job's files. Only its contract and its data
// class matter.
func (c *Client) UploadFor(ctx context.Context, job contract.Job, r io.Reader) (stored events.Blob, err error) {
	return c.upload(ctx, job, sizeOf(r), r)
}

// sizeOf tells the server what is known of an upload's size.
func sizeOf(r io.Reader) url.Values {
	query := url.Values{}
	if least := pack.AtLeast(r); least > 0 {
		query.Set("at_least", strconv.FormatInt(least, 10))
	}
	return query
}

// holds reports whether the job's store has an upload. A server that does not know the question stores no bytes,
// and says so. Any trouble will show again in the upload that follows.
func (c *Client) holds(ctx context.Context, job contract.Job, digest string) bool {
	stored, err := c.upload(ctx, job, url.Values{"unless_held": {digest}}, http.NoBody)
	return err == nil && stored.Digest == digest
}

func (c *Client) upload(ctx context.Context, job contract.Job, query url.Values, r io.Reader) (stored events.Blob, err error) {
	if job.ContractName != "" {
		query.Set("contract", job.ContractName)
	}
	if class := job.DataClass(); class != "" {
		query.Set("data_class", class)
	}
	answer, err := c.pour(ctx, strings.TrimSuffix("/v1/blobs?"+query.Encode(), "?"), r)
	if err != nil {
		return stored, err
	}
	defer answer.Close()
	err = json.NewDecoder(answer).Decode(&stored)
	return stored, err
}

// Contracts lists the registered contracts that the tenant's jobs can name.
func (c *Client) Contracts(ctx context.Context) ([]events.Registered, error) {
	return get[[]events.Registered](ctx, c, "/v1/contracts")
}

// Submit returns once the job is stored, and will therefore reach a final state. A job with local paths
// goes through Pack first.
func (c *Client) Submit(ctx context.Context, job contract.Job) (events.Status, error) {
	return c.postJob(ctx, "/v1/jobs", job)
}

// postJob checks first, because JSON would quietly change text that is not UTF-8.
func (c *Client) postJob(ctx context.Context, path string, job contract.Job) (events.Status, error) {
	if problems, ok := errors.AsType[contract.Problems](job.Check()); ok {
		return events.Status{}, &events.Error{Code: events.Invalid, Message: problems.Error(), Problems: problems}
	}
	return post(ctx, c, path, job)
}

// Retry submits a job that ended with nothing promoted again, under the same idempotency key. If
// replacement is not nil, it runs in the old job's place.
func (c *Client) Retry(ctx context.Context, id string, replacement *contract.Job) (events.Status, error) {
	if replacement != nil {
		return c.postJob(ctx, jobPath(id, "retry"), *replacement)
	}
	return decode[events.Status](c.fetch(ctx, http.MethodPost, jobPath(id, "retry"), nil))
}
