package pack

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
)

// An archive is a plain tar file. What its files cannot say is in PAX comments, which tar passes over.
const (
	// CommentKey is the PAX record that holds a comment.
	CommentKey = "comment"
	// IgnoredComment marks a file that is there although git ignores it. It is never part of a diff.
	IgnoredComment = "triplane: ignored"
	// ExcludeComment, in a global header, comes before ignore rules that lie outside the packed folder.
	ExcludeComment = "triplane: exclude\n"
)

// PrivateMarker is a file that keeps the folder which holds it out of every source, whatever include says.
// The folders of a data directory have one.
const PrivateMarker = ".triplane-private"

func private(dir string) bool { return exists(filepath.Join(dir, PrivateMarker)) }

func (p *packer) folder(ctx context.Context, relativeTo string, src contract.Source) (contract.Source, error) {
	dir, err := locate(relativeTo, src.Dir)
	if err != nil {
		return contract.Source{}, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return contract.Source{}, errors.New("it is not a folder")
	}
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if private(above) {
			return contract.Source{}, errors.New("it is part of a Triplane data directory, which no job may see")
		}
	}
	rules, err := rulesFor(ctx, dir)
	if err != nil {
		return contract.Source{}, err
	}
	defer rules.close()
	files, err := p.list(ctx, dir, rules, src.Include)
	if err != nil {
		return contract.Source{}, err
	}
	var packed contract.Source
	if rules.top {
		if packed, err = p.checkout(ctx, rules.repo); err != nil {
			return contract.Source{}, err
		}
	}
	packed.Archive, err = p.send(ctx, weigh(dir, files), func(w io.Writer) error { return p.archive(w, dir, rules.outer, files) })
	return packed, err
}

// weigh adds up the sizes of the files. One that cannot be looked at is reported when it is packed.
func weigh(dir string, files []file) (total int64) {
	for _, f := range files {
		if info, err := os.Lstat(filepath.Join(dir, f.path)); err == nil && info.Mode().IsRegular() {
			total += min(info.Size(), math.MaxInt64-total)
		}
	}
	return total
}

func (p *packer) archive(w io.Writer, dir, exclude string, files []file) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	a := archiver{out: tar.NewWriter(buffered), dir: dir}
	if exclude != "" {
		global := &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{CommentKey: ExcludeComment + exclude}}
		if err := a.out.WriteHeader(global); err != nil {
			return err
		}
	}
	for _, f := range files {
		if err := a.add(f); err != nil {
			return err
		}
	}
	if len(a.pointers) > 0 {
		p.warn("Git LFS pointers are packed in place of their content (%s); run `git lfs pull` first", some(a.pointers))
	}
	if err := a.out.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

type archiver struct {
	out      *tar.Writer
	dir      string
	pointers []string
}

func (a *archiver) add(f file) error {
	name := filepath.Join(a.dir, f.path)
	info, err := os.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: f.path, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	if f.ignored {
		header.PAXRecords = map[string]string{CommentKey: IgnoredComment}
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		// A folder's own time moves whenever an ignored file comes or goes, and the digest must not.
		header.Typeflag, header.Name, header.ModTime = tar.TypeDir, f.path+"/", time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(name); err != nil {
			return err
		}
	default:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	}
	if err := a.out.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	return a.copy(f.path, header.Size)
}

func (a *archiver) copy(path string, size int64) error {
	content, err := os.Open(filepath.Join(a.dir, path))
	if err != nil {
		return err
	}
	defer content.Close()
	r := bufio.NewReaderSize(content, git.MaxLFSPointer)
	if start, _ := r.Peek(git.MaxLFSPointer); size <= git.MaxLFSPointer && git.IsLFSPointer(start) {
		a.pointers = append(a.pointers, path)
	}
	if _, err = io.CopyN(a.out, r, size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was being packed; try again", path)
	}
	return err
}
