package workspace

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/events"
)

// upload reads a blob, and remembers a failure to, which must not be blamed on what the blob holds.
type upload struct {
	blob io.Reader
	room int64
	err  error
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.blob.Read(p)
	if u.room -= int64(n); u.room < 0 {
		err = git.ErrTooLarge
	}
	if err != nil && !errors.Is(err, io.EOF) {
		u.err = err
	}
	return n, err
}

func (b *builder) readUpload(digest string, limit int64, use func(io.Reader) error) error {
	if !events.ValidDigest(digest) {
		return fail(SourceUnsupported, "%.200q is not the digest of an upload", digest)
	}
	blob, err := b.Open(digest)
	if errors.Is(err, fs.ErrNotExist) {
		return fail(SourceUnavailable, "the upload %s is not in the store; submit the job again", digest)
	}
	if err != nil {
		return err
	}
	defer blob.Close()
	u := &upload{blob: blob, room: limit}
	if err = use(u); err == nil {
		_, err = io.Copy(io.Discard, u) // a store verifies the digest at the last byte
	}
	if u.err != nil {
		return fmt.Errorf("read the upload %s: %w", digest, u.err)
	}
	return err
}

// addArchive puts an archive's files in the workspace, and returns a commit of those that git tracks.
func (b *builder) addArchive(ctx context.Context) (string, error) {
	err := b.repo.Import(ctx, func(importer *git.Importer) error {
		// An archive is not compressed, and each entry is measured before it is kept.
		err := b.readUpload(b.Source.Archive, math.MaxInt64, func(r io.Reader) error {
			return b.unpack(ctx, importer, tar.NewReader(r))
		})
		if err != nil {
			return err
		}
		var tracked []git.File
		for _, n := range b.files.root.files() {
			if !n.ignored {
				tracked = append(tracked, n.blob())
			}
		}
		importer.Commit("archive", "The workspace as it was submitted\n", tracked)
		return nil
	})
	if err != nil {
		return "", err
	}
	return b.repo.Commit(ctx, "refs/heads/archive")
}

func (b *builder) unpack(ctx context.Context, importer *git.Importer, archive *tar.Reader) error {
	for ctx.Err() == nil {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fail(SourceUnsupported, "the archive is not a plain tar file: %v", err)
		}
		err = b.unpackEntry(importer, header, archive)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fail(SourceUnsupported, "the archive ends inside %.200q", header.Name)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (b *builder) unpackEntry(importer *git.Importer, header *tar.Header, content io.Reader) error {
	comment := header.PAXRecords[pack.CommentKey]
	if header.Typeflag == tar.TypeXGlobalHeader {
		return b.addOuterRules(comment)
	}
	name := strings.TrimSuffix(strings.TrimPrefix(header.Name, "./"), "/")
	if name == "" || name == "." || slices.Contains(strings.Split(name, "/"), ".git") {
		return nil
	}
	n := &node{ignored: comment == pack.IgnoredComment, Entry: layer.Entry{
		Path: absolute(name), Kind: layer.Kind(header.Typeflag), Mode: fs.FileMode(header.Mode).Perm(), ModTime: header.ModTime,
	}}
	var err error
	switch n.Kind {
	case layer.Dir:
		return b.add(n, nil)
	case layer.Symlink:
		n.Target = strings.Clone(header.Linkname) // or it keeps the whole of a long header in memory
		n.id, err = importBlob(importer, n.Entry, nil)
		return cmp.Or(err, b.add(n, nil))
	case layer.File:
		if n.Size = header.Size; n.ignored {
			return b.add(n, content)
		}
		n.id, err = importer.Blob(n.Size, func(w io.Writer) error { return b.add(n, io.TeeReader(content, w)) })
		return err
	}
	return fail(SourceUnsupported, "the archive's entry %.200q is not a file, a folder or a symbolic link", name)
}

// addOuterRules keeps the ignore rules that the client found outside the folder that it packed.
func (b *builder) addOuterRules(comment string) error {
	rules, ok := strings.CutPrefix(comment, pack.ExcludeComment)
	if !ok {
		return nil
	}
	b.manifest.HasRules = true
	return os.WriteFile(filepath.Join(b.repo.Dir, "info", "exclude"), []byte(rules), 0o600)
}
