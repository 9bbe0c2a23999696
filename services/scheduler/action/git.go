package action

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// push is a git action. Its commit depends on the sealed evidence alone, and it only ever creates the
// branch, so making it twice is making it once.
type push struct {
	*call
	repo           git.Repo
	remote         git.Remote
	branch, commit string
}

func (c *call) newPush(ctx context.Context) (*push, error) {
	settings := c.action.Push()
	p := &push{call: c, branch: c.expand(settings.BranchTemplate(), func(s string) string { return s })}
	target := settings.Remote(c.config, c.Submission.Repository)
	p.remote = git.Remote{URL: target, Route: c.config.Gateway.Route(target), Trusted: true}
	if !git.ValidRef(p.branch) {
		return nil, refuse("git does not allow a branch named %q", p.branch)
	}
	_, err := c.secret(settings.Credential)
	if err == nil {
		p.remote.Secret, err = c.config.GitSecret(settings.Credential)
	}
	if err != nil {
		return nil, err
	}
	dir, err := c.files.TempDir()
	if err != nil {
		return nil, err
	}
	if p.repo, err = git.Init(dir); err == nil {
		p.commit, err = p.build(ctx)
	}
	if err == nil {
		return p, nil
	}
	os.RemoveAll(dir)
	if errors.Is(err, git.ErrRejected) || errors.Is(err, git.ErrUnsupported) {
		return nil, refusal{err}
	}
	return nil, err
}

// build takes the base from the target itself. So a push carries the reviewed diff and nothing else: no
// commit that only the job's caller has.
func (p *push) build(ctx context.Context) (string, error) {
	run := p.sealed.Predicate
	patch, err := p.file(receipt.PatchFile)
	if err != nil {
		return "", err
	}
	if patch.Size == 0 || run.Inputs.Base == nil {
		return "", refuse("the diff is empty, so there is nothing to commit")
	}
	base := run.Inputs.Base.Commit
	if _, err := p.repo.Fetch(ctx, p.remote, base, 1); errors.Is(err, git.ErrUnavailable) {
		return "", refuse("the base commit %s cannot be had from %s, and must be there first: %v", base, p.remote.URL, err)
	} else if err != nil {
		return "", err
	}

	diff, err := p.archive.Read(patch.Digest)
	if err = reading(err); err != nil {
		return "", err
	}
	var tree string
	for _, command := range []git.Command{
		{Args: []string{"read-tree", base}},
		{Args: []string{"apply", "--cached", "--whitespace=nowarn"}, Stdin: bytes.NewReader(diff)},
		{Args: []string{"write-tree"}},
	} {
		if tree, err = p.repo.Run(ctx, command); err != nil {
			return "", err
		}
	}
	who := fmt.Sprintf("Triplane <triplane@localhost> %d +0000", run.SealedAt.Unix())
	commit := fmt.Sprintf("tree %s\nparent %s\nauthor %s\ncommitter %[3]s\n\n%s\n\nTriplane-Job: %s\nTriplane-Evidence: %s\n", tree, base, who, title(run), p.ID, p.digest)
	return p.repo.Run(ctx, git.Command{Args: []string{"hash-object", "-t", "commit", "-w", "--stdin"}, Stdin: strings.NewReader(commit)})
}

// title is one line, and short enough for a pull request.
func title(run receipt.Run) string {
	return fmt.Sprintf("%.200s", cmp.Or(oneLine(run.Name), oneLine(run.Contract.JobType), "Apply the job "+run.Job.ID))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func (p *push) intent() events.Intent {
	return events.Intent{Target: p.remote.URL, Branch: p.branch, Commit: p.commit}
}

func (p *push) close() { os.RemoveAll(p.repo.Dir) }

func (p *push) ref() string { return "refs/heads/" + p.branch }

// pushed is the reply of a git action, and the start of a GitHub one's.
type pushed struct {
	Branch      string `json:"branch"`
	Commit      string `json:"commit"`
	PullRequest int    `json:"pull_request,omitempty"`
	URL         string `json:"url,omitempty"`
}

func (p *push) done() result {
	r := outcome(events.Done, "the branch %s has the commit %s", p.branch, p.commit)
	r.reply = marshal(pushed{Branch: p.branch, Commit: p.commit})
	return r
}

func (p *push) send(ctx context.Context) result {
	// A lease on no value makes the server refuse the push if the branch is there.
	said, err := p.repo.Run(ctx, git.Command{
		Args:   []string{"push", "--porcelain", "--force-with-lease=" + p.ref() + ":", "--", p.remote.URL, p.commit + ":" + p.ref()},
		Remote: &p.remote,
	})
	if err == nil {
		return p.done()
	}
	r := outcome(events.Unknown, "%v", err)
	// In git's porcelain format a ref that was turned down has this flag. A lost connection is a "remote failure".
	for line := range strings.Lines(said) {
		if fields := strings.Split(strings.TrimSpace(line), "\t"); len(fields) == 3 && fields[0] == "!" {
			r.detail, r.over = fields[2]+": "+r.detail, !strings.HasPrefix(fields[2], "[remote failure]")
		}
	}
	r.over = r.over || errors.Is(err, git.ErrUnavailable)
	return r
}

func (p *push) reconcile(ctx context.Context, r result) result {
	tip, ours, err := p.look(ctx)
	switch {
	case err != nil:
		return unsureRetry("%s; asked afterwards: %v", r.detail, err)
	case ours:
		return p.done().after(r)
	case tip != "":
		r = outcome(events.Refused, "the branch %s is already there, at %s, and a push only creates", p.branch, tip)
	case r.over && !p.Unsure(p.Acting.Step):
		r = outcome(events.Refused, "the push was turned down: %s", r.detail)
	default:
		// The server may still be at work on this push or an earlier one, and have turned this one down for that.
		r = unsureRetry("%s; the branch %s is not there yet", r.detail, p.branch)
	}
	r.asked = true
	return r
}

// look returns the branch's tip, if there is such a branch, and whether it holds our commit. Somebody may
// have built on that since.
func (p *push) look(ctx context.Context) (tip string, ours bool, err error) {
	refs, err := p.repo.Run(ctx, git.Command{Args: []string{"ls-remote", "--", p.remote.URL, p.ref()}, Remote: &p.remote})
	for line := range strings.Lines(refs) {
		if id, ref, _ := strings.Cut(strings.TrimSpace(line), "\t"); ref == p.ref() {
			tip = id
		}
	}
	if err != nil || tip == "" || tip == p.commit {
		return tip, tip == p.commit, err
	}
	const depth = 1000
	if _, err := p.repo.Fetch(ctx, p.remote, tip, depth); err != nil {
		return tip, false, err
	}
	history, err := p.repo.Output(ctx, "rev-list", tip)
	return tip, strings.Contains(history, p.commit), err
}
