package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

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
