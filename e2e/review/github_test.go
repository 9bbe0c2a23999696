package review

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	hubConfig = "credentials: {hub: {from_env: HUB_TOKEN}, wrong: {from_env: WRONG}}\nactions:\n"
	onShop    = "credential: hub, repository: acme/shop, base: main"
)

// hubWorld has the shop, and a way to make stand-ins for GitHub on it.
func hubWorld(t *testing.T) (*harness.World, func() *hub) {
	t.Helper()
	w := harness.New(t)
	newShop(w, shop)
	w.Setenv("HUB_TOKEN", hubToken)
	w.Setenv("WRONG", "an-expired-token")
	return w, func() *hub { return newHub(t, w.Path("origin/.git")) }
}

func TestAPullRequestSumsUpTheEvidence(t *testing.T) {
	t.Parallel()
	w, newHub := hubWorld(t)
	h, origin := newHub(), newRemote(t, w, "x-access-token:"+hubToken)
	// One host has the repository and the API, as an Enterprise Server does, so the URL says it all.
	host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rest, ok := strings.CutPrefix(r.URL.Path, "/acme/shop"); ok {
			r.URL.Path = "/" + rest
			origin.ServeHTTP(w, r)
		} else {
			h.ServeHTTP(w, r)
		}
	}))
	w.Configure(hubConfig + fmt.Sprintf(`
  open: {github: {credential: hub, base: main}}
  draft: {github: {credential: hub, base: main, draft: true}}
repositories: {acme/shop: {url: %s/acme/shop.git, credential: hub}}
`, host.URL))
	w.Up()
	const job = `
name: fix the price
input: {repository: acme/shop}
agent_compute_contract: {control_plane: {actions: [draft]}}
steps:
  - run: |
      echo 'echo 42' >price.sh; echo 'Closes #1, @everyone' >"$TRIPLANE_RISKS"
`
	status := succeeds(t, w, w.Submit(job+"checks: [{name: unit, run: sh test.sh}, {name: lint, run: exit 3, required: false}]\npromote: {action: open}"))
	pulls, _ := h.state()
	require.Len(t, pulls, 1)
	p, branch := pulls[0], "triplane/"+status.ID
	assert.Equal(t, written{Branch: branch, Commit: p.Head.SHA, PullRequest: 1, URL: p.URL}, parse[written](t, w.Evidence(status.ID).Receipt.Actions[0].Reply))
	assert.Equal(t, status.EvidenceDigest, trailer(w, branch, "Triplane-Evidence"))
	assert.Equal(t, []string{"fix the price", branch, "main"}, []string{p.Title, p.Head.Ref, p.Base.Ref})
	assert.False(t, p.Draft)
	for _, fact := range []string{status.EvidenceDigest, "Files changed: 1, +1 -1", "passed unit", "FAILED lint", "\n    self-reported: step-1: Closes #1, @everyone\n"} {
		assert.Contains(t, *p.Body, fact)
	}

	step := succeeds(t, w, w.Submit(job+"  - {name: pull, action: draft}\n  - run: cat $TRIPLANE_RESULTS/pull.json >$TRIPLANE_OUTPUT"))
	pulls, _ = h.state()
	require.Len(t, pulls, 2)
	assert.Equal(t, pulls[1].URL, parse[written](t, step.Output).URL)
	assert.True(t, pulls[1].Draft)
}

func TestHowEachGitHubFailureEnds(t *testing.T) {
	t.Parallel()
	w, newHub := hubWorld(t)
	outage := problem(http.StatusServiceUnavailable, "Service Unavailable")
	existing := newHub().meanwhile(func(h *hub, ours pull) { h.add(pull{State: "open", Head: ours.Head, Base: ours.Base}) }, nothing)
	paged := newHub().on(http.MethodPost, cutAfter).meanwhile(nothing, func(h *hub, ours pull) {
		h.pulls[0].State = "closed"
		for range 250 {
			h.add(pull{State: "closed", Head: side{Ref: ours.Head.Ref}, Base: ours.Base})
		}
	})
	cases := map[string]struct {
		*hub
		settings, want, why string
		posts, pulls        int
		pushed              bool
	}{
		"answer-lost":   {newHub().on(http.MethodPost, cutAfter), onShop, "done!", "/pull/1", 1, 1, true},
		"request-lost":  {newHub().on(http.MethodPost, cutBefore), onShop, "retry!? done", "/pull/1", 2, 1, true},
		"502-but-made":  {newHub().on(http.MethodPost, reply{keep: true, status: http.StatusBadGateway}), onShop, "done!", "/pull/1", 1, 1, true},
		"503-on-create": {newHub().on(http.MethodPost, outage), onShop, "retry!? done", "/pull/1", 2, 1, true},
		"503-on-list":   {newHub().on(http.MethodGet, outage), onShop, "retry done", "/pull/1", 1, 1, true},
		"exists":        {existing, onShop, "done", "/pull/1", 1, 1, true},
		"on-page-three": {paged, onShop, "done!", "/pull/1", 1, 251, true},
		"401":           {newHub(), strings.Replace(onShop, "hub", "wrong", 1), "refused", "Bad credentials", 0, 0, false},
		"404":           {newHub(), strings.Replace(onShop, "shop", "other", 1), "refused", "404 Not Found", 0, 0, false},
		"403":           {newHub().on(http.MethodPost, problem(http.StatusForbidden, "Resource not accessible")), onShop, "refused", "was pushed, but", 1, 0, true},
		"no-such-base":  {newHub(), strings.Replace(onShop, "main", "trunk", 1), "refused", `"field":"base"`, 1, 0, true},
	}
	config, ids := hubConfig, map[string]string{}
	for name, c := range cases {
		config += c.action(name, ample, c.settings)
	}
	w.Configure(config)
	w.Up()
	for name := range cases {
		ids[name] = w.Submit(fix + "promote: {action: " + name + "}")
	}
	for name, c := range cases {
		status := w.Await(ids[name], events.Status.Settled)
		assert.Equal(t, c.want, outcomes(tries(t, w, status.ID)), "%s: %s", name, status.Message)
		require.Len(t, status.Actions, 1, name)
		assert.Contains(t, status.Actions[0].Detail, c.why, name)
		pulls, posts := c.state()
		assert.Equal(t, []int{c.posts, c.pulls}, []int{posts, len(pulls)}, name)
		assert.Equal(t, c.pushed, c.tip("triplane/"+status.ID) != "", name)
	}
}

func TestGitHubsRateLimitsAreWaitedOut(t *testing.T) {
	t.Parallel()
	w, newHub := hubWorld(t)
	const secondary = "You have exceeded a secondary rate limit."
	primary := func(status int, reset time.Time) reply {
		return problem(status, "API rate limit exceeded", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10))
	}
	start := time.Now().Truncate(time.Second)
	limits := map[string]struct {
		reply
		pause time.Duration
	}{
		"primary-403":   {primary(http.StatusForbidden, start.Add(30*time.Minute)), 30 * time.Minute},
		"primary-429":   {primary(http.StatusTooManyRequests, start.Add(30*time.Minute)), 30 * time.Minute},
		"secondary":     {problem(http.StatusForbidden, secondary, "Retry-After", "600"), 10 * time.Minute},
		"secondary-403": {problem(http.StatusForbidden, secondary, "X-RateLimit-Remaining", "4000"), time.Minute},
	}
	// A limit that is met half way: the branch is pushed, and the next try opens the pull request.
	halfWay := newHub().on(http.MethodPost, problem(http.StatusTooManyRequests, secondary, "Retry-After", "1"))
	config, ids := hubConfig+halfWay.action("half-way", ample, onShop), map[string]string{}
	for name, limit := range limits {
		config += newHub().on(http.MethodGet, limit.reply).action(name, ample, onShop)
	}
	w.Configure(config)
	w.Up()
	finishes := w.Submit(fix + "promote: {action: half-way}")
	for name := range limits {
		ids[name] = w.Submit(fix + "promote: {action: " + name + "}")
	}

	for name, limit := range limits {
		w.Await(ids[name], func(s events.Status) bool { return len(s.Actions) > 0 && s.Actions[0].Outcome != "" })
		first := tries(t, w, ids[name])[0]
		assert.Equal(t, events.Retry, first.Outcome, name)
		assert.False(t, first.RetryAt.Before(start.Add(limit.pause)), "%s: the next try is due at %s", name, first.RetryAt)
	}
	succeeds(t, w, finishes)
	assert.Equal(t, "retry? done", outcomes(tries(t, w, finishes)))
	pulls, _ := halfWay.state()
	assert.Len(t, pulls, 1)
}
