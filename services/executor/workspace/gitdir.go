package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
)

// guestConfig names nobody and no remote. Housekeeping is off, as it would rewrite every object into
// the job's next layer.
const guestConfig = `[core]
	repositoryformatversion = 0
	filemode = true
	bare = false
	logallrefupdates = true
[user]
	name = Triplane job
	email = job@triplane.invalid
[gc]
	auto = 0
[maintenance]
	auto = false
`

// addGitDir writes the guest's .git. It is made from nothing, so it holds no trace of how the source
// was fetched, and only the objects of the checkout.
func (b *builder) addGitDir(ctx context.Context, checkout git.Checkout) error {
	dir := filepath.Join(b.dir, "guest")
	defer os.RemoveAll(dir)
	if err := b.writeGitFiles(dir, checkout); err != nil {
		return err
	}
	if b.Source.Archive != "" && b.Source.Pack != "" {
		if _, err := b.listTree(ctx, checkout.Index); err != nil { // read-tree would unfold a tree of any size
			return err
		}
	}
	if _, err := b.repo.Output(ctx, "read-tree", "--index-output="+filepath.Join(dir, "index"), checkout.Index); err != nil {
		return err
	}
	_, err := b.repo.Run(ctx, git.Command{
		Args:  []string{"pack-objects", "--quiet", "--revs", "--window=0", "--delta-base-offset", filepath.Join(dir, "objects/pack/pack")},
		Stdin: strings.NewReader(checkout.Head + "\n" + checkout.Index + "^{tree}\n"),
	})
	if err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		inGuest := absolute(".git" + strings.TrimPrefix(name, dir))
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return b.writeFolder(inGuest)
		}
		return b.copyFile(inGuest, name)
	})
}

func (b *builder) writeGitFiles(dir string, checkout git.Checkout) error {
	files := map[string]string{"config": guestConfig, "HEAD": checkout.Head + "\n"}
	if checkout.Branch != "" {
		ref := "refs/heads/" + checkout.Branch
		files["HEAD"], files[ref] = "ref: "+ref+"\n", checkout.Head+"\n"
	}
	// A checkout from home has had its line endings converted. All other files are as git stores them.
	if b.Source.Archive == "" || b.Source.Pack == "" {
		files["info/attributes"] = git.RawAttributes
	}
	for _, name := range []string{"shallow", "info/exclude"} {
		content, err := os.ReadFile(filepath.Join(b.repo.Dir, name))
		if err == nil {
			files[name] = string(content)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var errs []error
	for _, folder := range []string{"objects/pack", "refs/heads", "refs/tags", "info"} {
		errs = append(errs, os.MkdirAll(filepath.Join(dir, folder), 0o700))
	}
	for name, content := range files {
		name = filepath.Join(dir, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600))
	}
	return errors.Join(errs...)
}

func (b *builder) copyFile(inGuest, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return b.write(layer.Entry{Path: inGuest, Kind: layer.File, Mode: 0o644, Size: info.Size(), ModTime: b.modTime}, file)
}
