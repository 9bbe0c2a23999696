package executor

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/transfer"
)

func guestPath(p string) string {
	if path.IsAbs(p) {
		return path.Clean(p)
	}
	return path.Join(sandbox.Workspace, p)
}

// pipe gives drain what fill writes. An error of fill comes first, since drain may only have tripped over it.
func pipe(fill func(io.Writer) error, drain func(io.Reader) error) error {
	r, w := io.Pipe()
	filled := make(chan error, 1)
	go func() {
		err := fill(w)
		filled <- err
		w.CloseWithError(err)
	}()
	drainErr := drain(r)
	r.Close()
	if err := <-filled; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return drainErr
}

func (s *sitting) writeFiles(w events.FileWrite) error {
	at := guestPath(w.Path)
	fill := func(out io.Writer) error {
		to := layer.NewWriter(out)
		if !w.Archive {
			if err := addBlob(to, layer.Entry{Path: at, Mode: fs.FileMode(w.Mode)}, s.files, w.Content.Digest); err != nil {
				return err
			}
			return to.Close()
		}
		content, err := s.files.Open(w.Content.Digest)
		if err != nil {
			return err
		}
		defer content.Close()
		return transfer.Unpack(to, content, at)
	}
	if _, err := s.files.Stat(w.Content.Digest); blob.Lost(err) {
		return failure(events.ReasonNoSuchFile, "the content for %s is not in the job's store", at)
	}
	return s.fileFailure(at, pipe(fill, func(r io.Reader) error { return s.box.WriteFiles(s.commands, r) }))
}

func (s *sitting) readFiles(r events.FileRead, end *events.CommandEnd) error {
	at := guestPath(r.Path)
	content, err := s.files.Write(func(out io.Writer) error {
		take := transfer.File
		if r.Archive {
			take = transfer.Pack
		}
		scan := s.redactor.Scanner()
		err := pipe(
			func(w io.Writer) error { return s.box.ReadFiles(s.commands, w, at, int64(s.resources.Disk)) },
			func(from io.Reader) error { return take(io.MultiWriter(out, scan), from, at) },
		)
		if secrets := scan.Findings().Secrets; err == nil && len(secrets) > 0 {
			return failure(events.ReasonSecretWithheld, "%s holds the secret %s, so it is withheld", at, strings.Join(secrets, " and "))
		}
		return s.fileFailure(at, err)
	})
	end.Content = content
	return err
}

// fileFailure tells the caller's mistakes from the platform's faults.
func (s *sitting) fileFailure(at string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return failure(events.ReasonNoSuchFile, "there is no %s", at)
	case errors.Is(err, fs.ErrPermission):
		return failure(events.ReasonNotPermitted, "the sandbox does not allow that at %s", at)
	case errors.Is(err, sandbox.ErrNotRegular), errors.Is(err, transfer.ErrNotFile):
		return failure(events.ReasonNotAFile, "%s: %v", at, err)
	case errors.Is(err, sandbox.ErrTooLarge):
		return failure(events.ReasonTooLarge, "%s does not fit the disk limit of %s", at, s.resources.Disk)
	case errors.Is(err, layer.ErrMalformed), errors.Is(err, transfer.ErrArchive):
		return failure(events.ReasonBadArchive, "%v", err)
	default:
		return err
	}
}
