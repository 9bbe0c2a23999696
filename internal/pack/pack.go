// Package pack is the client's side of a workspace: it turns a local source into uploads, and applies
// a job's patch to a local folder. No service reads a path that a caller named.
package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Upload stores all that r holds, and names it.
type Upload func(ctx context.Context, r io.Reader) (events.Blob, error)

// Source uploads what only this machine can reach, and returns the source to submit in its place.
// Paths are relative to the folder relativeTo. It changes nothing in the user's repository, and the
// same files give the same digests.
func Source(ctx context.Context, src contract.Source, relativeTo string, upload Upload) (packed contract.Source, warnings []string, err error) {
	return Memory{}.Source(ctx, src, relativeTo, upload)
}

// Source is [Source], but uploads no commit again that m remembers.
func (m Memory) Source(ctx context.Context, src contract.Source, relativeTo string, upload Upload) (packed contract.Source, warnings []string, err error) {
	p := packer{upload: upload, memory: m, depth: 1}
	if src.Depth != nil {
		p.depth = *src.Depth
	}
	switch {
	case src.Dir != "" && src.Git != "":
		return packed, nil, errors.New("a source has git or dir, not both")
	case p.depth < 0:
		return packed, nil, errors.New("a source's depth is a number of commits, or 0 for all of them")
	case src.Dir != "":
		packed, err = p.folder(ctx, relativeTo, src)
	case src.Git == "" || git.IsHTTP(src.Git):
		return src, nil, nil
	case git.IsPath(src.Git) || strings.HasPrefix(src.Git, "file://"):
		packed, err = p.localRepository(ctx, relativeTo, src)
	default:
		packed, err = p.remoteRepository(ctx, src)
	}
	if err != nil {
		return contract.Source{}, nil, fmt.Errorf("pack the source %s: %w", src.Dir+src.Git, err)
	}
	if packed.Pack != "" {
		packed.Depth = src.Depth
	}
	return packed, p.warnings, nil
}

type packer struct {
	upload   Upload
	memory   Memory
	depth    int
	warnings []string
}

func (p *packer) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// stream is an upload that is produced as it is read.
type stream struct {
	io.Reader
	atLeast int64
}

// AtLeast returns how much an upload is known to hold before any of it is read, so that a huge one can be refused then.
func AtLeast(upload io.Reader) int64 {
	switch upload := upload.(type) {
	case stream:
		return upload.atLeast
	case *os.File:
		read, notSeekable := upload.Seek(0, io.SeekCurrent)
		if info, err := upload.Stat(); err == nil && notSeekable == nil && info.Mode().IsRegular() {
			return max(info.Size()-read, 0)
		}
	}
	return 0
}

// send uploads what write produces, as it is produced, and returns its digest.
func (p *packer) send(ctx context.Context, atLeast int64, write func(io.Writer) error) (string, error) {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	blob, err := p.upload(ctx, stream{r, atLeast})
	r.Close()
	if writeErr := <-written; writeErr != nil && (err == nil || !errors.Is(writeErr, io.ErrClosedPipe)) {
		return "", writeErr
	}
	return blob.Digest, err
}

// locate returns the real, absolute path that a path or a file:// URL names.
func locate(relativeTo, name string) (string, error) {
	if strings.HasPrefix(name, "file://") {
		parsed, err := url.Parse(name)
		if err != nil {
			return "", err
		}
		name = parsed.Path
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(relativeTo, name)
	}
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

// some names the first few paths of a list.
func some(paths []string) string {
	const shown = 3
	if len(paths) <= shown {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:shown], ", "), len(paths)-shown)
}
