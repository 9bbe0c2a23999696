package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Mode is the kind of an entry in a tree.
type Mode string

// The modes that git knows.
const (
	Regular    Mode = "100644"
	Executable Mode = "100755"
	Symlink    Mode = "120000"
	Folder     Mode = "040000"
	Submodule  Mode = "160000"
)

// File is an entry in a tree.
type File struct {
	Path string
	Mode Mode
	ID   string
}

// ListTree calls visit with everything in a tree, each folder before what it holds. A few small
// objects can describe billions of files, so visit must set a bound.
func (r Repo) ListTree(ctx context.Context, tree string, visit func(File) error) error {
	return r.Stream(ctx, Command{Args: []string{"ls-tree", "-r", "-t", "-z", tree}}, func(out *bufio.Reader) error {
		for {
			record, err := out.ReadSlice(0)
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case errors.Is(err, bufio.ErrBufferFull):
				return fmt.Errorf("a path of over %d bytes is %w", MaxPath, ErrUnsupported)
			case err != nil:
				return err
			}
			about, path, _ := strings.Cut(string(record[:len(record)-1]), "\t")
			fields := strings.Fields(about)
			if err := visit(File{Path: path, Mode: Mode(fields[0]), ID: fields[2]}); err != nil {
				return err
			}
		}
	})
}

// ReadObjects calls visit with each object, all of one kind, and its place in ids.
func (r Repo) ReadObjects(ctx context.Context, kind string, ids []string, visit func(i int, size int64, content io.Reader) error) error {
	batch := Command{Args: []string{"cat-file", "--batch", "--buffer"}, Stdin: strings.NewReader(lines(ids))}
	return r.Stream(ctx, batch, func(out *bufio.Reader) error {
		for i, id := range ids {
			header, err := out.ReadString('\n')
			if err != nil {
				return err
			}
			size, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(header), id+" "+kind+" "), 10, 64)
			if err != nil {
				return fmt.Errorf("%w: the %s %s is missing", ErrRejected, kind, id)
			}
			content := &io.LimitedReader{R: out, N: size}
			if err := visit(i, size, content); err != nil {
				return err
			}
			if _, err := io.CopyN(io.Discard, out, content.N+1); err != nil { // a newline ends each object
				return err
			}
		}
		return nil
	})
}

// Ignored returns those of the relative paths that the work tree's rules ignore, tracked or not. A
// path that is not on disk counts as a file.
func (r Repo) Ignored(ctx context.Context, paths []string) (map[string]bool, error) {
	ignored := map[string]bool{}
	if len(paths) == 0 {
		return ignored, nil
	}
	// The prefix keeps a leading colon from being read as pathspec magic.
	asked := strings.NewReader("./" + strings.Join(paths, "\x00./") + "\x00")
	out, err := r.Run(ctx, Command{Args: []string{"check-ignore", "--no-index", "--stdin", "-z"}, Stdin: asked})
	if failed := (*Error)(nil); errors.As(err, &failed) && failed.Code == 1 {
		return ignored, nil
	}
	for _, path := range Records(out) {
		ignored[strings.TrimPrefix(path, "./")] = true
	}
	return ignored, err
}

func lines(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, "\n") + "\n"
}
