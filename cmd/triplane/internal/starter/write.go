package starter

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

type file struct{ name, content string }

// Write writes the files. Unless it is forced, it writes none if one is there with other content, and the error
// is then os.ErrExist. A config that came with the project is thus never one that the user is told to run with.
func (d *Draft) Write(force bool) error {
	root, err := os.OpenRoot(d.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var due []file
	for _, f := range d.files {
		switch info, err := root.Lstat(f.name); {
		case os.IsNotExist(err):
		case err != nil:
			return err
		case info.IsDir():
			return fmt.Errorf("%s is a folder", filepath.Join(d.dir, f.name))
		case info.Size() == int64(len(f.content)) && tree{root.FS()}.read(f.name) == f.content:
			continue
		case !force:
			return fmt.Errorf("%s: %w", filepath.Join(d.dir, f.name), os.ErrExist)
		}
		due = append(due, f)
	}
	// The job comes last, so that it is there only with all that it needs.
	for _, f := range slices.Backward(due) {
		if err := root.MkdirAll(filepath.Dir(f.name), 0o755); err != nil {
			return err
		}
		// A link is replaced, and not written through.
		if err := root.Remove(f.name); err != nil && !os.IsNotExist(err) {
			return err
		}
		if err := root.WriteFile(f.name, []byte(f.content), 0o644); err != nil {
			return err
		}
	}
	return nil
}
