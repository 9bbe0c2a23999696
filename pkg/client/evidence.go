package client

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"

	"github.com/triplane-run/triplane/pkg/summary"
)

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

// Summary returns what a reviewer reads of a job. Its signature is as the server found it: to check that yourself, use
// Export and summary.OfFolder.
func (c *Client) Summary(ctx context.Context, id string) (*summary.Summary, error) {
	return get[*summary.Summary](ctx, c, jobPath(id, "summary"))
}

// Compare says whether jobs are comparable, and sets what came of them side by side. For exported bundles, use summary.Compare.
func (c *Client) Compare(ctx context.Context, ids ...string) (*summary.Comparison, error) {
	return get[*summary.Comparison](ctx, c, "/v1/comparison?"+url.Values{"job": ids}.Encode())
}
