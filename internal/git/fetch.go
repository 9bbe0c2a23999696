package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Resolve asks a remote which commit a branch or a tag names, HEAD by default. An id, full or
// abbreviated, comes back in lower case; a full one costs no request.
func (r Repo) Resolve(ctx context.Context, remote Remote, revision string) (string, error) {
	name := cmp.Or(revision, "HEAD")
	id := strings.ToLower(name)
	switch {
	case IsID(id):
		return id, nil
	case isHex(id) && len(id) == sha256Length:
		return "", ErrSHA256
	case !ValidRef(name):
		return "", fmt.Errorf("%q is %w: give a commit id, a branch or a tag", name, ErrUnavailable)
	}
	out, err := r.Run(ctx, Command{Args: []string{"ls-remote", "--", remote.URL, name, name + "^{}"}, Remote: &remote})
	if err != nil {
		return "", err
	}
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		target, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if len(target) == sha256Length {
			return "", ErrSHA256
		}
		refs[ref] = target
	}
	for _, prefix := range []string{"", "refs/", "refs/tags/", "refs/heads/"} {
		if target := cmp.Or(refs[prefix+name+"^{}"], refs[prefix+name]); IsID(target) {
			return target, nil
		}
	}
	if isHex(id) && len(id) >= 4 {
		return id, nil
	}
	return "", fmt.Errorf("%q is %w: the repository has no such branch or tag", name, ErrUnavailable)
}

// Fetch brings in the commit whose id Resolve gave, with at least depth commits of history, or all
// of it at 0. It returns the full id.
func (r Repo) Fetch(ctx context.Context, remote Remote, id string, depth int) (string, error) {
	fetch := func(extent string, refspecs ...string) error {
		args := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", extent, "--", remote.URL}
		_, err := r.Run(ctx, Command{Args: append(args, refspecs...), Remote: &remote})
		return err
	}
	const everything = "--update-shallow" // all that the remote has, even if it is a shallow clone
	err := ErrUnavailable
	if IsID(id) {
		extent := everything
		if depth > 0 {
			extent = "--depth=" + strconv.Itoa(depth)
		}
		err = fetch(extent, id+":refs/fetched/commit")
	}
	// No server looks up an abbreviation, and some give out only the tips of their refs.
	if errors.Is(err, ErrUnavailable) {
		err = fetch(everything, "refs/heads/*:refs/fetched/heads/*", "refs/tags/*:refs/fetched/tags/*")
	}
	if err != nil {
		return "", err
	}
	return r.Commit(ctx, id)
}

// Commit returns the full id of the commit that a revision names here.
func (r Repo) Commit(ctx context.Context, revision string) (string, error) {
	id, err := r.Output(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}")
	switch {
	case errors.Is(err, ErrRejected), err == nil && !isHex(id):
		return "", fmt.Errorf("%q is %w: it does not name exactly one commit of the repository", revision, ErrUnavailable)
	case err == nil && !IsID(id):
		return "", ErrSHA256
	}
	return id, err
}
