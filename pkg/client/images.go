package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

// Images lists the tenant's imported images, and what each executor has unpacked for it.
func (c *Client) Images(ctx context.Context) (events.Images, error) {
	return get[events.Images](ctx, c, "/v1/images")
}

// RemoveImage takes an imported image's name away, in each store that has it. Jobs that were accepted still run in it.
func (c *Client) RemoveImage(ctx context.Context, name string) ([]events.Import, error) {
	return remove[[]events.Import](ctx, c, "/v1/images/"+segment(name))
}

// PruneImages has the executors drop the images that no sandbox is using, and returns what each dropped.
func (c *Client) PruneImages(ctx context.Context, how events.PruneRequest) ([]events.Cache, error) {
	return call[[]events.Cache](ctx, c, "/v1/images/prune", how)
}

// PullImage has the executors fetch an image, and returns the last news of each, which may be a Failure. Until then it
// gives all news to progress, unless that is nil.
func (c *Client) PullImage(ctx context.Context, request events.PullRequest, progress func(events.Pulling)) (ends []events.Pulling, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	err = c.persist(ctx, func(progressed func()) error {
		ends = nil
		answer, err := c.open(ctx, http.MethodPost, "/v1/images/pull", "", bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer answer.Close()
		for lines := json.NewDecoder(answer); ; progressed() {
			var news events.Pulling
			if err := lines.Decode(&news); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if news.Progress == nil {
				ends = append(ends, news)
			}
			if progress != nil {
				progress(news)
			}
		}
	})
	return ends, err
}

// Pulling shows see how the pull of a job's image goes, and returns once the job's present command has its sandbox,
// or will not get one. If the image is cached, see is not called. After a cut it does not try again.
func (c *Client) Pulling(ctx context.Context, id string, see func(events.Pull)) error {
	stream, err := c.open(ctx, http.MethodGet, jobPath(id, "pull"), "", nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	for lines := json.NewDecoder(stream); ; {
		var pull events.Pull
		switch err := lines.Decode(&pull); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		see(pull)
	}
}
