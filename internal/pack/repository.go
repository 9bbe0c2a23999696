package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
)

func (p *packer) localRepository(ctx context.Context, relativeTo string, src contract.Source) (contract.Source, error) {
	dir, err := locate(relativeTo, src.Git)
	if err != nil {
		return contract.Source{}, err
	}
	home := git.User(dir)
	gitDir, err := home.Output(ctx, "rev-parse", "--absolute-git-dir")
	if errors.Is(err, git.ErrNoRepository) {
		return contract.Source{}, errors.New("it is not a git repository; use a dir source")
	}
	if err != nil {
		return contract.Source{}, err
	}
	if !sameFolder(gitDir, dir) {
		if err := p.warnOfEdits(ctx, home); err != nil {
			return contract.Source{}, err
		}
	}
	commit, err := home.Commit(ctx, cmp.Or(src.Commit, "HEAD"))
	if err != nil {
		return contract.Source{}, err
	}
	repo, err := borrow(ctx, home)
	if err != nil {
		return contract.Source{}, err
	}
	defer os.RemoveAll(repo.Dir)
	shallow, err := git.ReadShallow(filepath.Join(repo.Dir, "shallow"))
	if err != nil {
		return contract.Source{}, err
	}
	digest, err := p.memory.recall(ctx, append(shallow, commit, strconv.Itoa(p.depth)), func() (string, error) {
		packed, err := p.commit(ctx, repo, commit)
		return packed.Pack, err
	})
	return contract.Source{Pack: digest, Commit: commit}, err
}

// warnOfEdits names what a commit leaves out of a checkout, which home must be the top of.
func (p *packer) warnOfEdits(ctx context.Context, home git.Repo) error {
	top, err := home.Output(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	if !sameFolder(top, home.Dir) {
		return fmt.Errorf("it is a folder inside the repository %s; name that, or use a dir source", top)
	}
	status, err := home.Output(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
	var edited []string
	for _, record := range git.Records(status) {
		edited = append(edited, record[len("XY "):])
	}
	if len(edited) > 0 {
		p.warn("uncommitted edits are left out (%s); a dir source takes them", some(edited))
	}
	return err
}

// remoteRepository fetches what an executor could not, for want of the user's keys.
func (p *packer) remoteRepository(ctx context.Context, src contract.Source) (contract.Source, error) {
	repo, err := scratch()
	if err != nil {
		return contract.Source{}, err
	}
	defer os.RemoveAll(repo.Dir)
	remote := git.Remote{URL: src.Git, AsUser: true}
	id, err := repo.Resolve(ctx, remote, src.Commit)
	if err != nil {
		return contract.Source{}, err
	}
	commit, err := repo.Fetch(ctx, remote, id, p.depth)
	if err != nil {
		return contract.Source{}, err
	}
	return p.commit(ctx, repo, commit)
}

// commit uploads a git source. It refuses here what the executor would, so that no job is made of it.
func (p *packer) commit(ctx context.Context, repo git.Repo, id string) (contract.Source, error) {
	if err := repo.CheckWhole(ctx, id); err != nil {
		return contract.Source{}, err
	}
	return p.history(ctx, repo, id, id)
}

// checkout uploads the HEAD, index and branch of a dir source. Where they cannot be had, the files
// are still worth sending, so it warns and returns nothing.
func (p *packer) checkout(ctx context.Context, home git.Repo) (contract.Source, error) {
	packed, err := p.packCheckout(ctx, home)
	switch {
	case errors.Is(err, git.ErrUnavailable): // nothing is committed yet
	case errors.Is(err, git.ErrSHA256):
		p.warn("the git history is left out, because its object ids are SHA-256")
	case errors.Is(err, git.ErrRejected):
		p.warn("the git history is left out: %v", err)
	default:
		return packed, err
	}
	return contract.Source{}, nil
}

func (p *packer) packCheckout(ctx context.Context, home git.Repo) (contract.Source, error) {
	head, err := home.Commit(ctx, "HEAD")
	if err != nil {
		return contract.Source{}, err
	}
	branch, err := home.Output(ctx, "branch", "--show-current")
	if err != nil {
		return contract.Source{}, err
	}
	index, err := home.Output(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return contract.Source{}, err
	}
	repo, err := borrow(ctx, home)
	if err != nil {
		return contract.Source{}, err
	}
	defer os.RemoveAll(repo.Dir)
	tip, err := repo.RecordCheckout(ctx, head, branch, index)
	if err != nil {
		return contract.Source{}, err
	}
	return p.history(ctx, repo, head, tip)
}

// history uploads a pack of tip, which is commit or stands on it.
func (p *packer) history(ctx context.Context, repo git.Repo, commit, tip string) (contract.Source, error) {
	if err := repo.Truncate(ctx, commit, p.depth); err != nil {
		return contract.Source{}, err
	}
	digest, err := p.send(ctx, 0, func(w io.Writer) error { return repo.Pack(ctx, w, tip, p.depth != 1) })
	if errors.Is(err, git.ErrRejected) {
		err = fmt.Errorf("objects are missing or damaged; a partial clone must fetch them first: %w", err)
	}
	return contract.Source{Pack: digest, Commit: commit}, err
}

// borrow returns a scratch repository that reads home's objects. Packing from there cannot write to
// home, nor be swayed by its settings.
func borrow(ctx context.Context, home git.Repo) (git.Repo, error) {
	common, err := commonDir(ctx, home)
	if err != nil {
		return git.Repo{}, err
	}
	shallow, err := git.ReadShallow(filepath.Join(common, "shallow"))
	if err != nil {
		return git.Repo{}, err
	}
	repo, err := scratch(filepath.Join(common, "objects"))
	if err != nil {
		return git.Repo{}, err
	}
	if err := repo.MarkShallow(shallow); err != nil {
		return git.Repo{}, errors.Join(err, os.RemoveAll(repo.Dir))
	}
	return repo, nil
}

// commonDir returns the git directory that all of a repository's work trees share.
func commonDir(ctx context.Context, home git.Repo) (string, error) {
	return home.Output(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
}

// scratch returns a private repository, whose Dir the caller removes.
func scratch(borrowed ...string) (git.Repo, error) {
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return git.Repo{}, err
	}
	dir, err := os.MkdirTemp(temp, "triplane-git-")
	if err != nil {
		return git.Repo{}, err
	}
	repo, err := git.Init(dir, borrowed...)
	if err != nil {
		return git.Repo{}, errors.Join(err, os.RemoveAll(dir))
	}
	return repo, nil
}

// sameFolder holds also where two spellings of a path differ in case.
func sameFolder(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
