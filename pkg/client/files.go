package client

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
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

// resumable counts what it passes on, and keeps a failure to write from looking like the server's.
type resumable struct {
	w       io.Writer
	written int64
}

func (r *resumable) Write(p []byte) (int, error) {
	n, err := r.w.Write(p)
	r.written += int64(n)
	if err != nil {
		return n, Permanent(err)
	}
	return n, nil
}

// Keys returns every public key that has signed the deployment's evidence, the current one first, as PEM.
func (c *Client) Keys(ctx context.Context) ([]byte, error) {
	return c.fetch(ctx, http.MethodGet, "/v1/key?all=true", nil)
}

// Key returns the public key that verifies the deployment's new evidence, as PEM.
func (c *Client) Key(ctx context.Context) ([]byte, error) {
	return c.fetch(ctx, http.MethodGet, "/v1/key", nil)
}

// Open reads one file of a job's latest evidence, such as receipt.PatchFile.
func (c *Client) Open(ctx context.Context, id, name string) (io.ReadCloser, error) {
	return c.stream(ctx, jobPath(id, "evidence", name))
}

func (c *Client) stream(ctx context.Context, path string) (r io.ReadCloser, err error) {
	err = c.persist(ctx, func(func()) error {
		r, err = c.open(ctx, http.MethodGet, path, "", nil)
		return err
	})
	return r, err
}

// ErrNotEmpty refuses an export into a folder with other files, which the bundle would not verify with.
var ErrNotEmpty = errors.New("the folder is not empty")

// Export writes a job's latest evidence bundle into a new or empty folder.
func (c *Client) Export(ctx context.Context, id, dir string) error {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s: %w", dir, ErrNotEmpty)
	}
	bundle, err := c.stream(ctx, jobPath(id, "evidence"))
	if err != nil {
		return err
	}
	defer bundle.Close()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for files := tar.NewReader(bundle); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = create(root, header.Name, files)
		}
		if err != nil {
			// The folder was empty, and half a bundle would only stand in the way of the next try.
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				err = errors.Join(err, root.RemoveAll(entry.Name()))
			}
			return fmt.Errorf("export the evidence: %w", err)
		}
	}
}

func create(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
