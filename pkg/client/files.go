package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"

	"github.com/triplane-run/triplane/internal/filetar"
	"github.com/triplane-run/triplane/pkg/events"
)

// WriteFile puts a file in an open job's sandbox, whole or not at all, and returns once a checkpoint has it. The path
// is absolute, or relative to /workspace. With no mode, the file keeps that of the one which it replaces.
func (c *Client) WriteFile(ctx context.Context, id, path string, content []byte, mode fs.FileMode) (events.CommandStatus, error) {
	return c.write(ctx, filePath(id, path, false)+fmt.Sprintf("&mode=%o", mode.Perm()), func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// CopyIn is WriteFile for a local file or folder. A folder's files are added to those that the folder at to has.
// A local path that cannot be read is an *fs.PathError.
func (c *Client) CopyIn(ctx context.Context, id, from, to string) (events.CommandStatus, error) {
	info, err := os.Stat(from)
	switch {
	case err != nil:
		return events.CommandStatus{}, err
	case info.IsDir():
		return c.write(ctx, filePath(id, to, true), func(w io.Writer) error { return filetar.Pack(w, from, ".") })
	case !info.Mode().IsRegular():
		return events.CommandStatus{}, &fs.PathError{Op: "copy", Path: from, Err: errors.New("it is no file or folder")}
	}
	return c.write(ctx, filePath(id, to, false)+fmt.Sprintf("&mode=%o", info.Mode().Perm()), func(w io.Writer) error {
		file, err := os.Open(from)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	})
}

// write sends what fill writes, and calls it again for each try.
func (c *Client) write(ctx context.Context, path string, fill func(io.Writer) error) (status events.CommandStatus, err error) {
	key := events.NewID()
	err = c.persist(ctx, func(func()) error {
		r, w := io.Pipe()
		filled := make(chan error, 1)
		go func() {
			err := fill(w)
			w.CloseWithError(err)
			filled <- err
		}()
		answer, err := c.open(ctx, http.MethodPut, path+"&sync=true", key, &tap{source: r})
		if err == nil {
			defer answer.Close()
			err = json.NewDecoder(answer).Decode(&status)
		}
		r.Close()
		if unread := <-filled; unread != nil && !errors.Is(unread, io.ErrClosedPipe) {
			return Permanent(unread)
		}
		return err
	})
	return status, err
}

// ReadFile copies a file of an open job's sandbox to w. After a cut it goes on where it was, in the same content.
func (c *Client) ReadFile(ctx context.Context, id, path string, w io.Writer) error {
	out := &resumable{w: w}
	return c.read(ctx, filePath(id, path, false), func(r io.Reader) error {
		if _, err := io.CopyN(io.Discard, r, out.written); err != nil {
			return err
		}
		_, err := io.Copy(out, r)
		return err
	})
}

// CopyOut copies a file or a folder of an open job's sandbox to a local path. Whatever the sandbox holds, nothing is
// written elsewhere, or through a link.
func (c *Client) CopyOut(ctx context.Context, id, from, to string) error {
	return c.read(ctx, filePath(id, from, true), func(r io.Reader) error { return filetar.Unpack(r, to) })
}

func (c *Client) read(ctx context.Context, path string, take func(io.Reader) error) error {
	key := events.NewID()
	return c.persist(ctx, func(func()) error {
		answer, err := c.open(ctx, http.MethodGet, path, key, nil)
		if err != nil {
			return err
		}
		defer answer.Close()
		source := &watchedReader{Reader: answer}
		err = take(source)
		if _, settled := errors.AsType[permanent](err); err == nil || settled || source.failed.Load() {
			return err
		}
		return Permanent(err)
	})
}

func filePath(id, path string, archive bool) string {
	return jobPath(id, "files") + fmt.Sprintf("?path=%s&archive=%t", url.QueryEscape(path), archive)
}
