//go:build tools

package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
)

// outside is the systems that jobs write to. They are never faulted, so they know what really happened.
type outside struct {
	w        *harness.World
	receiver *receiver
	// base is the one commit of the repository shop.git.
	base string
	// config is what Triplane is told of them.
	config string
}

func newOutside(t *testing.T, w *harness.World) *outside {
	o := &outside{w: w, receiver: &receiver{writes: map[string][]string{}, mishandled: map[string]bool{}}}
	o.base = w.Repo("shop", harness.Files{"README": "a shop\n"})
	w.Sh(".", "git clone -q --bare shop shop.git")
	// A push lingers once it has taken effect, so that a crash can land there.
	w.Write("shop.git/hooks/post-receive", gittest.Exec+"#!/bin/sh\nsleep 0.3\n")

	routes := http.NewServeMux()
	routes.HandleFunc("POST /{manner}", o.receiver.write)
	routes.HandleFunc("GET /{key}", o.receiver.ask)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	o.config = fmt.Sprintf(`
repositories:
  shop: {url: ./shop.git}
actions:
  push: {timeout: 15s, git: {branch: "jobs/{job}"}}
  plain: {timeout: 5s, http: {url: %s/repeats, body: output}}
  reconciles: {timeout: 5s, http: {url: %[1]s/repeats, body: output, reconcile: "%[1]s/{key}"}}
  deduplicates: {timeout: 5s, http: {url: %[1]s/deduplicates, body: output, deduplicates: true}}
  both: {timeout: 5s, http: {url: %[1]s/deduplicates, body: output, deduplicates: true, reconcile: "%[1]s/{key}"}}
`, server.URL)
	return o
}

// writes returns the trail in each write of a job that took effect.
func (o *outside) writes(j *job) ([]string, error) {
	if j.action != "push" {
		return o.receiver.writesOf(j.id), nil
	}
	const script = `for commit in $(git rev-list --ignore-missing refs/heads/jobs/%s ^%s); do git show $commit:trail; echo; done`
	command := o.w.Program("sh", "-ec", fmt.Sprintf(script, j.id, o.base))
	command.Dir = o.w.Path("shop.git")
	trails, err := command.Output()
	return strings.Fields(string(trails)), err
}

// receiver takes HTTP writes, and mishandles the first of a job in the way that the job asks for.
type receiver struct {
	mu         sync.Mutex
	writes     map[string][]string
	mishandled map[string]bool
	// crash is called in mid-write, once for each ambush.
	crash    func()
	ambushes int
}

// mishap is what goes wrong with a write.
type mishap string

const (
	answerLost  mishap = "answer-lost"
	requestLost mishap = "request-lost"
	failsBefore mishap = "fails-before"
	failsAfter  mishap = "fails-after"
)

var mishaps = []mishap{answerLost, requestLost, failsBefore, failsAfter, "", ""}

func (r *receiver) crashWith(crash func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.crash = crash
}

// ambush has the schedulers killed between the next write and its answer.
func (r *receiver) ambush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ambushes++
}

func (r *receiver) write(answer http.ResponseWriter, request *http.Request) {
	var body struct {
		Trail  string
		Mishap mishap
	}
	if json.NewDecoder(request.Body).Decode(&body) != nil {
		panic(http.ErrAbortHandler) // the sender died in mid-request
	}
	key := request.Header.Get("Idempotency-Key")
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mishandled[key] {
		body.Mishap = ""
	}
	r.mishandled[key] = true

	known := request.PathValue("manner") == "deduplicates" && len(r.writes[key]) > 0
	if body.Mishap != requestLost && body.Mishap != failsBefore && !known {
		r.writes[key] = append(r.writes[key], body.Trail)
	}
	switch {
	case r.ambushes > 0:
		r.ambushes--
		r.crash()
		panic(http.ErrAbortHandler)
	case body.Mishap == answerLost, body.Mishap == requestLost:
		panic(http.ErrAbortHandler)
	case body.Mishap != "":
		answer.WriteHeader(http.StatusInternalServerError)
	}
}

func (r *receiver) ask(answer http.ResponseWriter, request *http.Request) {
	if len(r.writesOf(request.PathValue("key"))) == 0 {
		answer.WriteHeader(http.StatusNotFound)
	}
}

func (r *receiver) writesOf(key string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.writes[key])
}
