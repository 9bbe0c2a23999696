package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/triplane-run/triplane/pkg/events"
)

// Log names one stream of a command.
type Log struct {
	Step string
	// Stream is stdout or stderr.
	Stream string
	// Try is the latest by default.
	Try int
	// Follow keeps reading until the command has ended.
	Follow bool
	// Last, if it is set, skips all but so many bytes of what there is so far.
	Last int64
}

// Log copies a command's output to w, byte for byte. After a cut it goes on where it was.
func (c *Client) Log(ctx context.Context, id string, log Log, w io.Writer) error {
	out, start := &resumable{w: w}, int64(0)
	return c.persist(ctx, func(progress func()) error {
		query := fmt.Sprintf("?try=%d&follow=%t&offset=%d", log.Try, log.Follow, start+out.written)
		if log.Last > 0 {
			query += fmt.Sprintf("&last=%d", log.Last)
		}
		response, err := c.send(ctx, http.MethodGet, jobPath(id, "logs", log.Step, log.Stream)+query, "", nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if log.Try == 0 {
			// The offset counts in this try, whichever is the latest after a cut.
			log.Try, _ = strconv.Atoi(response.Header.Get(events.TryHeader))
		}
		if log.Last > 0 {
			start, _ = strconv.ParseInt(response.Header.Get(events.OffsetHeader), 10, 64)
			log.Last = 0
		}
		n, err := io.Copy(out, response.Body)
		if n > 0 || log.Follow && holds(response, "application/octet-stream") { // a command may be quiet for long
			progress()
		}
		return err
	})
}
