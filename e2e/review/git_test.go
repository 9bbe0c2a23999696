package review

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

// written is the reply of a git or GitHub action.
type written struct {
	Branch, Commit, URL string
	PullRequest         int `json:"pull_request"`
}

func trailer(w *harness.World, branch, key string) string {
	return strings.TrimSpace(w.Sh("origin", fmt.Sprintf("git log -1 --format='%%(trailers:key=%s,valueonly)' %s", key, branch)))
}

// scratch lists the folders in which the scheduler makes commits.
func scratch(t *testing.T, w *harness.World) []string {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(w.Data, "blobs", "*", "jobs", "*", ".scratch-*"))
	require.NoError(t, err)
	return folders
}

// Checks run on exactly the patch, an approval names the sealed evidence, and the promotion is those bytes.
func TestPromiseWhatWasCheckedIsWhatIsPromoted(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	base := newShop(w, harness.Files{
		"deleted": "gone\n", "renamed": "the same text\n", "mode.sh": "true\n", "image.bin": "\x00\x01", "crlf": "a\r\nb\r\n",
		"link": gittest.Link + "deleted", ".gitignore": "/build/\n", ".gitattributes": "crlf -text\n",
	})
	w.Configure("actions: {push: {git: {url: ./origin/.git}}}")
	w.Up()
	id := w.Submit(reviewed + `
name: change all kinds
source: {git: ./shop}
setup: [{run: mkdir build; echo tool >build/tool}]
steps:
  - run: |
      set -e
      echo 'spaces  ' >'new "file" é'; : >empty; printf '\000\377' >new.bin; printf '\002' >>image.bin; printf 'c\r\nno end' >>crlf
      rm deleted; mkdir folder; mv renamed folder/moved; ln -sf mode.sh link; chmod +x mode.sh
      echo unseen | tee build/unseen ~/unseen
checks:
  - {name: meddle, run: echo by a check >>empty}
  - {name: tree, run: test -f build/tool -a ! -e build/unseen -a ! -e ~/unseen && git add -A && git write-tree}
promote: {action: push}
`)
	digest := waits(t, w, id, events.ForApproval).EvidenceDigest
	seen := w.UnfinishedEvidence(id)
	w.Sh("shop", "echo later >>mode.sh; git commit -qam later; git push -q ../origin/.git main") // the world moves on meanwhile
	w.Run("approve", id, "--digest", digest).OK()
	succeeds(t, w, id)

	branch := "triplane/" + id
	tree := w.Sh("origin", "git fsck --strict >&2; git rev-parse "+branch+"^{tree}")
	assert.Equal(t, seen.File("logs/tree.stdout"), tree+"\n")
	assert.Equal(t, w.Sh("shop", "git checkout -q "+base+"; git apply --index "+seen.Dir+"/patch.diff; git write-tree"), tree)
	assert.Equal(t, base, w.Sh("origin", "git rev-parse "+branch+"^@"))
	assert.Equal(t, "change all kinds", w.Sh("origin", "git log -1 --format=%s "+branch))
	assert.Equal(t, digest, trailer(w, branch, "Triplane-Evidence"))
	assert.Equal(t, id, trailer(w, branch, "Triplane-Job"))

	evidence := w.Evidence(id)
	require.Equal(t, "done", outcomes(evidence.Receipt.Actions))
	intent := evidence.Receipt.Actions[0].Intent
	assert.Equal(t, []string{digest, digest, digest}, []string{evidence.Digest, evidence.Receipt.Reviews[0].Digest, intent.Evidence})
	assert.Equal(t, []string{branch, w.Sh("origin", "git rev-parse "+branch)}, []string{intent.Branch, intent.Commit})
	assert.Empty(t, scratch(t, w))
}

func TestAPushAsAStepToAPrivateRepository(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	base := newShop(w, shop)
	w.Sh("shop", "git commit -q --allow-empty -m later; git push -q ../origin/.git main")
	w.Setenv("TOKEN", "the-right-token")
	w.Setenv("WRONG", "the-wrong-token")
	w.Configure(fmt.Sprintf(`
credentials: {read: {from_env: TOKEN}, write: {from_env: TOKEN}, wrong: {from_env: WRONG}}
repositories: {acme/shop: {url: %q, credential: read}}
actions:
  push: {git: {credential: write, branch: "fix/{input.ticket}"}}
  locked-out: {git: {credential: wrong}}
`, newRemote(t, w, "x-access-token:the-right-token").url))
	w.Up()
	job := fmt.Sprintf(`
agent_compute_contract: {control_plane: {actions: [push]}}
input: {repository: acme/shop, base_commit: %q, ticket: SHOP-7}
steps:
  - run: echo 'echo 42' >price.sh
`, base)
	pushed := w.Submit(job + "  - {name: branch, action: push}\n  - run: cat $TRIPLANE_RESULTS/branch.json >$TRIPLANE_OUTPUT; touch afterwards")
	lockedOut := w.Submit(job + "promote: {action: locked-out}")

	read := parse[written](t, succeeds(t, w, pushed).Output)
	assert.Equal(t, written{Branch: "fix/SHOP-7", Commit: w.Sh("origin", "git rev-parse fix/SHOP-7")}, read)
	assert.Equal(t, "price.sh", w.Sh("origin", "git diff --name-only "+base+" fix/SHOP-7"))
	assert.Contains(t, seals(t, w, w.Evidence(pushed)), trailer(w, "fix/SHOP-7", "Triplane-Evidence"))
	assert.Equal(t, "refused", outcomes(ends(t, w, lockedOut, events.ReasonActionFailed).Actions))
	assert.Equal(t, []string{"fix/SHOP-7", "main"}, branches(w))
}

func TestAPushOnlyCreates(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	newShop(w, shop)
	w.Sh("shop", "git checkout -qb taken; git commit -q --allow-empty -m theirs; git push -q ../origin/.git taken; git checkout -q main")
	w.Repo("stranger", harness.Files{"price.sh": "echo 40\n"})
	w.Write("origin/.git/hooks/update", gittest.Exec+"#!/bin/sh\ntest $1 != refs/heads/guarded || { echo frozen for the release; exit 1; }\n")
	w.Configure(`actions: {push: {git: {url: ./origin/.git, branch: "{input.branch}"}}}`)
	w.Up()
	before := w.Sh("origin", "git for-each-ref")
	whys := map[string]string{}
	for _, c := range []struct{ job, branch, why string }{
		{fix, "main", "a push only creates"}, // although it could be fast-forwarded
		{fix, "taken", "a push only creates"},
		{fix, "taken/below", "turned down"},
		{fix, "guarded", "frozen for the release"},
		{"source: {git: ./shop}\nsteps: [{run: 'true'}]\n", "new", "the diff is empty"},
		{strings.Replace(fix, "./shop", "./stranger", 1), "new", "must be there first"},
	} {
		whys[w.Submit(c.job+"promote: {action: push}", "--input", "branch="+c.branch)] = c.why
	}
	for id, why := range whys {
		assert.Contains(t, ends(t, w, id, events.ReasonActionFailed).Message, why)
		assert.Len(t, tries(t, w, id), 1, why)
	}
	assert.Equal(t, before, w.Sh("origin", "git for-each-ref"))
	assert.Empty(t, scratch(t, w))
}

func TestAPushIsAskedAboutBeforeItIsRepeated(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	newShop(w, shop)
	gate := make(chan struct{})
	down := reply{status: http.StatusServiceUnavailable}
	cases := map[string]struct {
		origin *remote
		want   string
		pushes int
	}{
		"answer-lost":  {newRemote(t, w, "").on(pushes, cutAfter), "done!", 1},
		"request-lost": {newRemote(t, w, "").on(pushes, cutBefore), "retry!? done", 2},
		"down-before":  {newRemote(t, w, "").on(fetches, down), "retry done", 1},
		"built-upon":   {newRemote(t, w, "").on(pushes, reply{keep: true, until: gate}), "done!", 1},
	}
	config, ids := "actions:\n", map[string]string{}
	for name, c := range cases {
		config += fmt.Sprintf("  %s: {timeout: 1m, git: {url: %q, branch: %[1]s}}\n", name, c.origin.url)
	}
	w.Configure(config)
	w.Up()
	for name := range cases {
		ids[name] = w.Submit(fix + "promote: {action: " + name + "}")
	}
	w.Eventually("the branch is there", func() bool { return cases["built-upon"].origin.count(pushes) > 0 })
	w.Sh("origin", "git update-ref refs/heads/built-upon $(git commit-tree -m theirs -p built-upon built-upon^{tree})")
	close(gate)

	for name, c := range cases {
		succeeds(t, w, ids[name])
		made := tries(t, w, ids[name])
		assert.Equal(t, c.want, outcomes(made), name)
		assert.Equal(t, c.pushes, c.origin.count(pushes), name)
		assert.Contains(t, w.Sh("origin", "git rev-list "+name), made[len(made)-1].Intent.Commit, name)
	}
}

func TestAPushThatIsTurnedDownWhileAnEarlierOneMayLandIsNotDenied(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	newShop(w, harness.Files{"a": "1\n"})
	// The first push outlives its try, and lands only once the hook has turned a second one down.
	w.Write("origin/.git/hooks/pre-receive", gittest.Exec+`#!/bin/sh
if mkdir first 2>/dev/null; then
	read -r old new ref
	cp -R "$GIT_QUARANTINE_PATH"/. objects/ && echo "$ref $new" >pending && exec sleep 60
fi
unset GIT_QUARANTINE_PATH
test -e refused && git update-ref $(cat pending)
touch refused
exit 1
`)
	w.Configure("actions: {push: {timeout: " + brief + ", git: {url: ./origin/.git}}}")
	w.Up()
	id := w.Submit("{source: {git: ./shop}, steps: [{run: echo 2 >a}], promote: {action: push}}")
	succeeds(t, w, id)
	assert.Equal(t, "retry!? retry!? done!", outcomes(tries(t, w, id)))
}

func TestCancelStopsTheFetchOfABase(t *testing.T) {
	t.Parallel()
	asked, left := make(chan struct{}, 1), make(chan struct{}, 1)
	silent := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
		left <- struct{}{}
	}))
	w := up(t, "actions: {push: {git: {url: "+silent.URL+"}}}")
	newShop(w, harness.Files{"a": "1\n"})
	id := w.Submit("{source: {git: ./shop}, steps: [{run: echo 2 >a}], promote: {action: push}}")
	w.Eventually("the base is asked for", func() bool { return len(asked) > 0 })
	w.Run("cancel", id).OK()
	ends(t, w, id, events.ReasonCancelled)
	w.Eventually("git has gone", func() bool { return len(left) > 0 })
	assert.Empty(t, scratch(t, w))
}
