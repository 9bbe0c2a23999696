package action

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/outbound"
	"github.com/triplane-run/triplane/pkg/events"
)

// pullRequest is a GitHub action: a push, and then a pull request unless the branch has one. GitHub itself
// refuses a second open one for the same branches.
type pullRequest struct {
	*push
	settings config.GitHubAction
	client   *http.Client
	token    string
	// pulls is the API's URL for the repository's pull requests.
	pulls, owner string
}

func (c *call) newPullRequest(ctx context.Context) (write, error) {
	p := &pullRequest{settings: *c.action.GitHub}
	var err error
	if p.token, err = c.secret(p.settings.Credential); err != nil {
		return nil, err
	}
	if p.client, err = outbound.Client(c.config.Gateway); err != nil {
		return nil, err
	}
	if p.push, err = c.newPush(ctx); err != nil {
		return nil, err
	}
	api, repository := locate(p.remote.URL)
	api, repository = cmp.Or(p.settings.APIURL, api), cmp.Or(p.settings.Repository, repository, c.Submission.Repository)
	owner, name, _ := strings.Cut(repository, "/")
	if api == "" || owner == "" || name == "" {
		p.close()
		return nil, refuse("the action needs api_url and repository, since they do not follow from %s", p.remote.URL)
	}
	p.owner, p.pulls = owner, fmt.Sprintf("%s/repos/%s/%s/pulls", strings.TrimSuffix(api, "/"), url.PathEscape(owner), url.PathEscape(name))
	return p, nil
}

// locate derives the API and owner/name from the URL of a repository on GitHub or on an Enterprise Server.
func locate(address string) (api, repository string) {
	u, err := url.Parse(address)
	if err != nil || !git.IsHTTP(address) {
		return "", ""
	}
	if api = u.Scheme + "://" + u.Host + "/api/v3"; u.Host == "github.com" {
		api = "https://api.github.com"
	}
	if repository = strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"); strings.Count(repository, "/") != 1 {
		repository = ""
	}
	return api, repository
}

// pull is the little that is read of a pull request.
type pull struct {
	Number int    `json:"number"`
	URL    string `json:"html_url"`
	State  string `json:"state"`
	Body   string `json:"body"`
	Head   struct {
		Ref string `json:"ref"`
		SHA string `json:"sha"`
	} `json:"head"`
}

func (p *pullRequest) opened(found pull) result {
	r := outcome(events.Done, "%s, and the pull request is %s", p.done().detail, found.URL)
	r.reply = marshal(pushed{Branch: p.branch, Commit: p.commit, PullRequest: found.Number, URL: found.URL})
	return r
}

// send looks before it writes, as the branch of a pull request that was merged meanwhile may be gone.
func (p *pullRequest) send(ctx context.Context) result {
	found, a := p.find(ctx)
	switch {
	case found != nil && p.made(*found):
		return p.opened(*found)
	case !a.ok():
		return judgeGitHub(a)
	}
	r := p.push.send(ctx)
	if r.outcome == events.Unknown {
		r = p.push.reconcile(ctx, r)
	}
	if r.outcome != events.Done {
		return r
	}

	a = p.api(ctx, http.MethodPost, p.pulls, marshal(struct {
		Title string `json:"title"`
		Head  string `json:"head"`
		Base  string `json:"base"`
		Body  string `json:"body"`
		Draft bool   `json:"draft"`
	}{title(p.sealed.Predicate), p.branch, p.settings.Base, summary(p.sealed.Predicate, p.digest), p.settings.Draft}))
	var created pull
	if a.ok() && json.Unmarshal(a.body, &created) == nil {
		return p.opened(created)
	}
	if a.status == http.StatusUnprocessableEntity {
		// That is the answer to a second pull request for the branch, among other things.
		if found, asked := p.find(ctx); found != nil {
			return p.opened(*found)
		} else if !asked.ok() {
			a = asked
		}
	}
	if r = judgeGitHub(a); r.outcome == events.Retry && r.retryAt.IsZero() {
		r.outcome = events.Unknown
	}
	r.detail, r.unsure = fmt.Sprintf("the branch %s was pushed, but on opening the pull request %s", p.branch, r.detail), r.outcome == events.Retry
	return r
}

func (p *pullRequest) reconcile(ctx context.Context, r result) result {
	found, a := p.find(ctx)
	if found != nil && p.made(*found) {
		return p.opened(*found).after(r)
	}
	branch := p.push.reconcile(ctx, r)
	if branch.outcome == events.Done || !a.ok() {
		// Half of the write is there, or may be, and the next try finishes it.
		branch = unsureRetry("%s; no pull request was found", r.detail)
		branch.retryAt, branch.asked = judgeGitHub(a).retryAt, a.ok()
	}
	return branch
}

// made reports whether a pull request is for this very write.
func (p *pullRequest) made(found pull) bool {
	return found.Head.SHA == p.commit || strings.Contains(found.Body, p.digest)
}

// find returns the branch's pull request: one for this write in any state, or else an open one.
func (p *pullRequest) find(ctx context.Context) (open *pull, last answer) {
	const mostPages = 50
	query := url.Values{"state": {"all"}, "head": {p.owner + ":" + p.branch}, "base": {p.settings.Base}, "per_page": {"100"}}
	next := p.pulls + "?" + query.Encode()
	for range mostPages {
		var page []pull
		if last = p.api(ctx, http.MethodGet, next, nil); !last.ok() {
			return nil, last
		}
		if err := cmp.Or(last.err, json.Unmarshal(last.body, &page)); err != nil {
			return nil, answer{err: fmt.Errorf("the list of pull requests cannot be read: %w", err)}
		}
		for _, candidate := range page {
			switch {
			case candidate.Head.Ref != p.branch:
			case p.made(candidate):
				return &candidate, last
			case candidate.State == "open":
				open = &candidate
			}
		}
		if next = nextPage(last.header, p.pulls); next == "" {
			return open, last
		}
	}
	return nil, answer{err: errors.New("the list of pull requests does not end")}
}

var nextLink = lazy.Regexp(`<([^>]*)>;\s*rel="next"`)

// nextPage reads the Link header. The token is for the API's own host alone.
func nextPage(header http.Header, api string) string {
	link := nextLink().FindStringSubmatch(header.Get("Link"))
	if home, err := url.Parse(api); err != nil || link == nil || !strings.HasPrefix(link[1], home.Scheme+"://"+home.Host+"/") {
		return ""
	}
	return link[1]
}

func (p *pullRequest) api(ctx context.Context, method, address string, body []byte) answer {
	const limit = 16 << 20
	request, err := http.NewRequest(method, address, bytes.NewReader(body))
	if err != nil {
		return answer{err: err}
	}
	request.Header.Set("Authorization", "Bearer "+p.token)
	request.Header.Set("Accept", "application/vnd.github+json")
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-GitHub-Api-Version", "2022-11-28")
	return exchange(ctx, p.client, request, limit)
}

// judgeGitHub tells a rate limit, which GitHub gives as 403 or 429, from a refusal and from an outage.
func judgeGitHub(a answer) result {
	r := outcome(events.Retry, "%s", a)
	limited := a.status == http.StatusForbidden || a.status == http.StatusTooManyRequests
	reset, _ := strconv.ParseInt(a.header.Get("X-RateLimit-Reset"), 10, 64)
	switch {
	case limited && !outbound.RetryAt(a.header).IsZero():
		r.retryAt = outbound.RetryAt(a.header)
	case limited && a.header.Get("X-RateLimit-Remaining") == "0":
		r.retryAt = time.Unix(min(reset, time.Now().Add(time.Hour).Unix()), 0)
	case a.status == http.StatusTooManyRequests, limited && bytes.Contains(a.body, []byte("secondary rate limit")):
		r.retryAt = time.Now().Add(time.Minute)
	case a.status/100 == 3, a.status/100 == 4:
		r.outcome = events.Refused
	}
	return r
}
