package review

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const hubToken = "hub-token-5d0c94e1"

// hub stands in for the part of GitHub's REST API that lists and creates pull requests. It is written from
// GitHub's documentation, and has never been compared with the real thing.
type hub struct {
	url, origin string
	routes      *http.ServeMux

	mu    sync.Mutex
	pulls []pull
	// scripts has, by method, the replies for the next requests. Keep carries the request out all the same,
	// and the status 200 stands for the usual answer.
	scripts map[string][]reply
	posts   int
	// before and after are what other people do around the making of a pull request. They have the lock.
	before, after func(h *hub, made pull)
}

type pull struct {
	Number int     `json:"number"`
	URL    string  `json:"html_url"`
	State  string  `json:"state"`
	Title  string  `json:"title"`
	Body   *string `json:"body"`
	Draft  bool    `json:"draft"`
	Head   side    `json:"head"`
	Base   side    `json:"base"`
}

type side struct {
	Ref string `json:"ref"`
	SHA string `json:"sha"`
}

// newHub serves acme/shop, whose branches are those of the git directory origin.
func newHub(t *testing.T, origin string) *hub {
	h := &hub{origin: origin, routes: http.NewServeMux(), scripts: map[string][]reply{}, before: nothing, after: nothing}
	h.routes.HandleFunc("GET /api/v3/repos/acme/shop/pulls", h.list)
	h.routes.HandleFunc("GET /api/v3/repositories/1/pulls", h.list) // GitHub's links name a repository by its id
	h.routes.HandleFunc("POST /api/v3/repos/acme/shop/pulls", h.create)
	h.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { problem(http.StatusNotFound, "Not Found").send(w, r) })
	h.url = serve(t, h).URL
	return h
}

func (h *hub) on(method string, script ...reply) *hub {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.scripts[method] = script
	return h
}

func nothing(*hub, pull) {}

func (h *hub) meanwhile(before, after func(*hub, pull)) *hub {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.before, h.after = before, after
	return h
}

func (h *hub) state() (pulls []pull, posts int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.pulls), h.posts
}

func (h *hub) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.decide(r).send(w, r) }

func (h *hub) decide(r *http.Request) reply {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case r.UserAgent() == "":
		return problem(http.StatusForbidden, "A User-Agent is required")
	case r.Header.Get("Authorization") != "Bearer "+hubToken:
		return problem(http.StatusUnauthorized, "Bad credentials")
	case r.Header.Get("X-GitHub-Api-Version") != "2022-11-28":
		return problem(http.StatusBadRequest, "Unsupported API version")
	case r.Method == http.MethodPost:
		h.posts++
	}
	script := h.scripts[r.Method]
	answer, scripted := next(&script)
	h.scripts[r.Method] = script
	said := httptest.NewRecorder()
	if !scripted || answer.keep {
		h.routes.ServeHTTP(said, r)
	}
	return answer.or(said, scripted)
}

func problem(status int, message string, header ...string) reply {
	r := reply{status: status, header: http.Header{}, body: fmt.Sprintf(`{"message":%q,"status":"%d"}`, message, status)}
	for pair := range slices.Chunk(header, 2) {
		r.header.Set(pair[0], pair[1])
	}
	return r
}

func invalidPull(detail string) reply {
	return reply{status: http.StatusUnprocessableEntity, body: `{"message":"Validation Failed","errors":[{"resource":"PullRequest",` + detail + `}]}`}
}

func (h *hub) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	var matches []pull
	for _, p := range slices.Backward(h.pulls) {
		state := query.Get("state") == "all" || p.State == "open"
		if state && slices.Contains([]string{"", "acme:" + p.Head.Ref}, query.Get("head")) && slices.Contains([]string{"", p.Base.Ref}, query.Get("base")) {
			matches = append(matches, p)
		}
	}
	size, _ := strconv.Atoi(query.Get("per_page"))
	if size = min(size, 100); size < 1 {
		size = 30
	}
	page, _ := strconv.Atoi(query.Get("page"))
	page = max(page, 1)
	link := func(page int, relation string) string {
		query.Set("page", strconv.Itoa(page))
		return fmt.Sprintf(`<%s/api/v3/repositories/1/pulls?%s>; rel=%q`, h.url, query.Encode(), relation)
	}
	var links []string
	if page > 1 {
		links = append(links, link(page-1, "prev"))
	}
	if page*size < len(matches) {
		links = append(links, link(page+1, "next"), link((len(matches)+size-1)/size, "last"))
	}
	w.Header().Set("Link", strings.Join(links, ", "))
	_ = json.NewEncoder(w).Encode(append([]pull{}, matches[min((page-1)*size, len(matches)):min(page*size, len(matches))]...))
}

func (h *hub) create(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Title, Head, Base, Body string
		Draft                   bool
	}
	if json.NewDecoder(r.Body).Decode(&asked) != nil {
		problem(http.StatusBadRequest, "Problems parsing JSON").send(w, r)
		return
	}
	made := pull{State: "open", Title: asked.Title, Body: &asked.Body, Draft: asked.Draft, Head: side{asked.Head, h.tip(asked.Head)}, Base: side{Ref: asked.Base}}
	h.before(h, made)
	switch {
	case asked.Title == "":
		invalidPull(`"field":"title","code":"missing_field"`).send(w, r)
	case h.tip(asked.Head) == "":
		invalidPull(`"field":"head","code":"invalid"`).send(w, r)
	case h.tip(asked.Base) == "":
		invalidPull(`"field":"base","code":"invalid"`).send(w, r)
	case slices.ContainsFunc(h.pulls, func(p pull) bool { return p.State == "open" && p.Head.Ref == asked.Head && p.Base.Ref == asked.Base }):
		invalidPull(`"code":"custom","message":"A pull request already exists for acme:`+asked.Head+`."`).send(w, r)
	default:
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(h.add(made))
		h.after(h, made)
	}
}

// add needs the lock.
func (h *hub) add(p pull) pull {
	p.Number = len(h.pulls) + 1
	p.URL = fmt.Sprintf("%s/acme/shop/pull/%d", h.url, p.Number)
	h.pulls = append(h.pulls, p)
	return p
}

func (h *hub) tip(branch string) string {
	id, _ := exec.Command("git", "--git-dir", h.origin, "rev-parse", "--quiet", "--verify", "refs/heads/"+branch).Output() // nothing if it is not there
	return strings.TrimSpace(string(id))
}

// action is a line of the config's actions.
func (h *hub) action(name, timeout, settings string) string {
	return fmt.Sprintf("  %s: {timeout: %s, github: {url: ./origin/.git, api_url: %s/api/v3, %s}}\n", name, timeout, h.url, settings)
}
