package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
)

// Of a data directory, the stores are kept, and the tokens that its clients know. The rest is NATS's own, or
// belongs to the processes that run.
var (
	storeFolders = []string{datadir.Blobs, datadir.Evidence, datadir.Keys}
	tokens       = []string{path.Join(datadir.Run, datadir.APIToken), path.Join(datadir.Run, datadir.NATSToken)}
)

// walk visits the files in and below some paths of a data directory, which may come and go meanwhile.
func walk(data datadir.Dir, roots []string, visit func(name string, info fs.FileInfo) error) error {
	for _, root := range roots {
		err := fs.WalkDir(os.DirFS(string(data)), root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil {
				err = visitEntry(root, name, entry, visit)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func visitEntry(root, name string, entry fs.DirEntry, visit func(string, fs.FileInfo) error) error {
	_, marker := markers[entry.Name()]
	unfinished := strings.HasPrefix(entry.Name(), ".draft-") || strings.HasPrefix(entry.Name(), ".scratch")
	switch {
	case entry.IsDir() && unfinished:
		return fs.SkipDir
	case entry.IsDir(), unfinished, marker && path.Dir(name) == root:
		return nil
	case !entry.Type().IsRegular():
		return fmt.Errorf("%s in the data directory is neither a file nor a folder", name)
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	return visit(name, info)
}

// mirror brings the backup's copy of a data directory up to date.
func (f *folder) mirror(ctx context.Context, data datadir.Dir) error {
	present := map[string]bool{}
	err := walk(data, append(tokens, storeFolders...), func(name string, info fs.FileInfo) error {
		target := path.Join(dataDir, name)
		if old, err := os.Stat(f.path(target)); err != nil || old.Size() != info.Size() || !old.ModTime().Equal(info.ModTime()) {
			err := copyFile(data.Path(name), f.path(target), func(fill func(io.Writer) error) error { return f.write(target, fill) })
			if err != nil {
				return err
			}
		}
		present[target] = true
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for _, name := range f.under(dataDir) {
		if !present[name] {
			delete(f.sums, name)
			err = errors.Join(err, os.Remove(f.path(name)))
		}
	}
	return err
}

// copyFile keeps the file's time, from which an upload expires.
func copyFile(from, to string, write func(fill func(io.Writer) error) error) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		err = write(func(w io.Writer) error {
			_, err := io.Copy(w, file)
			return err
		})
	}
	if err == nil {
		err = os.Chtimes(to, time.Time{}, info.ModTime())
	}
	if err != nil {
		// The cause is not wrapped, lest a folder that vanished under the copy pass for an original that is gone.
		return fmt.Errorf("copy %s: %s", from, err.Error())
	}
	return nil
}
